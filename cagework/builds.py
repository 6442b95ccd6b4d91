"""A caller's description of a build, as the value that the policy service takes."""

import os
from collections.abc import Iterable, Mapping

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Build, Document

Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MAX_DOCUMENT_BYTES = 128 << 20


def make_build(
    command: Iterable[Name] = (),
    *,
    recipe: Name | None = None,
    root: Name | None = None,
    src: Name | None = None,
    out: Name | None = None,
    deps: Iterable[Name] = (),
    store: Name | None = None,
    control: Name | None = None,
    base: str | None = None,
    policy: Iterable[Name] = (),
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Build:
    """The keywords are the command line's options."""
    if timeout is not None and not 0 < timeout < float("inf"):
        raise BadInput(f"the time-out must be a positive number of seconds, and not {timeout}")
    return Build(
        directory=os.getcwdb(),
        recipe=_given("recipe", recipe),
        root=_given("root", root),
        src=_given("src", src),
        out=_given("out", out),
        deps=encode_all("deps", deps),
        store=_given("store", store),
        control=_given("control", control),
        base=show(_given("base", base)),
        policies=tuple(map(read_document, encode_all("policy", policy))),
        env=tuple(os.fsencode(f"{name}={value}") for name, value in (env or {}).items()),
        timeout=timeout or 0,
        command=encode_all("command", command),
    )


def read_document(path: Name) -> Document:
    """Read here, since a service could not open the caller's /dev/stdin or <(...)."""
    name = show(os.fsencode(path))
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}") from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise BadInput(f"{name}: larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    return Document(content, name)


def encode_all(what: str, names: Iterable[Name]) -> tuple[bytes, ...]:
    if isinstance(names, str | bytes | os.PathLike):
        raise BadInput(f"{what} takes a list, and not a single string")
    return tuple(map(os.fsencode, names))


def _given(what: str, name: Name | None) -> bytes:
    if name is not None and not os.fspath(name):  # As an unset shell variable gives. It must not mean the default.
        raise BadInput(f"{what} is given but empty")
    return os.fsencode(name or b"")
