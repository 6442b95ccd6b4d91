"""Values to messages and back. A value and its message have the same field names, so one rule serves all."""

import functools
import io
import operator
from collections.abc import Callable
from enum import Enum
from types import UnionType
from typing import Any, cast, get_args, get_origin

from google.protobuf import message_factory
from google.protobuf.message import Message

from cagework_core.errors import BadInput
from cagework_core.values.policy import Policy

Convert = Callable[[Any], Any]

_SLICE = 256
_POLICIES = 4  # A daemon sends the same policy with each Spawn, so the last few are converted only once.


def encoder(kind: Any, descriptor: Any) -> Callable[[Any], bytes]:
    message_class, fields = message_factory.GetMessageClass(descriptor), _to_fields(kind, descriptor)
    lists = {
        field.name: _each(_to_fields(_element(annotation), field.message_type))
        for name, annotation in kind.__annotations__.items()
        if get_origin(annotation) is tuple and (field := descriptor.fields_by_name[name]).message_type
    }

    if kind is Policy:
        return lambda value: fields(value).SerializeToString()
    if not lists:
        return lambda value: message_class(**fields(value)).SerializeToString()

    def encode(value: Any) -> bytes:
        """Messages joined end to end merge, so a long list goes in slices. Whole, it would take 5 times its size."""
        joined = io.BytesIO()
        joined.write(message_class(**fields(value._replace(**dict.fromkeys(lists, ())))).SerializeToString())
        for name, convert in lists.items():
            items = getattr(value, name)
            for start in range(0, len(items), _SLICE):
                joined.write(message_class(**{name: convert(items[start : start + _SLICE])}).SerializeToString())
        return joined.getvalue()

    return encode


def decoder[Value](kind: type[Value], descriptor: Any) -> Callable[[bytes], Value]:
    message_class, build = message_factory.GetMessageClass(descriptor), _from_message(cast(Any, kind), descriptor)
    return lambda data: build(message_class.FromString(data))


def _element(annotation: Any) -> Any:
    """T, for T, `T | None` and `tuple[T, ...]`."""
    return get_args(annotation)[0] if get_origin(annotation) in (tuple, UnionType) else annotation


def _numbers(kind: type[Enum], field: Any) -> dict[Enum, int]:
    prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
    return {member: field.enum_type.values_by_name[prefix + member.name].number for member in kind}


@functools.cache
def _to_fields(kind: Any, descriptor: Any) -> Convert:
    """To what a message's constructor takes for it: its fields by name, or a finished message."""
    converters: dict[str, Convert] = {}
    for name, annotation in kind.__annotations__.items():
        field, element = descriptor.fields_by_name[name], _element(annotation)
        if field.message_type or field.enum_type:
            one = _to_fields(element, field.message_type) if field.message_type else _numbers(element, field).get
            converters[name] = _each(one) if get_origin(annotation) is tuple else one

    def convert(value: Any) -> dict[str, Any]:
        fields: dict[str, Any] = value._asdict()
        for name, converter in converters.items():
            if fields[name] is not None:
                fields[name] = converter(fields[name])
        return fields

    if kind is Policy:
        message_class = message_factory.GetMessageClass(descriptor)
        return functools.lru_cache(_POLICIES)(lambda value: message_class(**convert(value)))
    return convert


@functools.cache
def _from_message(kind: Any, descriptor: Any) -> Convert:
    readers = [_reader(kind, descriptor.fields_by_name[name]) for name in kind._fields]

    def convert(message: Message) -> Any:
        return kind._make([read(message) for read in readers])

    if kind is Policy:
        parse = message_factory.GetMessageClass(descriptor).FromString
        known = functools.lru_cache(_POLICIES)(lambda data: convert(parse(data)))
        return lambda message: known(message.SerializeToString())
    return convert


def _reader(kind: Any, field: Any) -> Convert:
    name, annotation = field.name, kind.__annotations__[field.name]
    one: Convert | None = None
    if field.message_type:
        one = _from_message(_element(annotation), field.message_type)
    elif field.enum_type:
        one = _member(_element(annotation), field, kind._field_defaults.get(name))
    convert = (_each(one) if one else tuple) if get_origin(annotation) is tuple else one
    read: Convert = (lambda message: convert(getattr(message, name))) if convert else operator.attrgetter(name)
    if get_origin(annotation) is UnionType:
        return lambda message: read(message) if message.HasField(name) else None
    return read


def _each(convert: Convert) -> Convert:
    return lambda items: tuple(map(convert, items))


def _member(kind: type[Enum], field: Any, default: Enum | None) -> Convert:
    members = {0: default} | {number: member for member, number in _numbers(kind, field).items()}

    def convert(number: int) -> Enum:
        if (member := members.get(number)) is None:
            raise BadInput(f"{field.full_name} is unset or unknown ({number})")
        return member

    return convert
