"""The protos are the specification: the values agree with them, and they expose nothing raw."""

import importlib
import pkgutil
import re

import pytest

import cagework_core.stubs
import cagework_core.values
from cagework_core.errors import BadInput
from cagework_core.rpc import wire
from cagework_core.values.report import Report, Verdict


def modules(package):
    return [
        importlib.import_module(f"{package.__name__}.{found.name}") for found in pkgutil.iter_modules(package.__path__)
    ]


MESSAGES = {
    name: message
    for stub in modules(cagework_core.stubs)
    for name, message in stub.DESCRIPTOR.message_types_by_name.items()
}
VALUES = {name: kind for module in modules(cagework_core.values) for name, kind in vars(module).items()}


@pytest.mark.parametrize("name", MESSAGES)
def test_a_message_has_a_value_with_the_same_fields(name):
    assert set(VALUES[name]._fields) == set(MESSAGES[name].fields_by_name)


def test_no_field_carries_a_filter_or_a_ruleset():
    raw = re.compile("bpf|filter|ruleset|instruction")
    assert raw.search("sock_filter")
    assert not [field.full_name for message in MESSAGES.values() for field in message.fields if raw.search(field.name)]


def test_an_unset_verdict_is_never_read_as_one():
    decode, encode = wire.decoder(Report, MESSAGES["Report"]), wire.encoder(Report, MESSAGES["Report"])
    assert decode(encode(report := Report(Verdict.HERMETIC, kernel_denials=0))) == report
    with pytest.raises(BadInput, match="unset"):
        decode(b"")
