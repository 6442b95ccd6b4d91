"""The build dependencies of a debian/control file."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from debian.deb822 import PkgRelation

from cagework_core.errors import BadInput
from cagework_core.text import quote, suggest
from cagework_core.values.build import Document
from policy_svc.documents import text_of
from policy_svc.providers.dpkg_status import Relation, relation_of

MAX_BYTES = 4 << 20
FIELDS = ("build-depends", "build-depends-arch", "build-depends-indep")
CONFLICTS = ("build-conflicts", "build-conflicts-arch", "build-conflicts-indep")

# python-debian logs what it cannot parse and carries on, so the form is checked first.
_RELATION = re.compile(
    r"[a-z0-9][a-z0-9.+-]*(:[a-z0-9-]+)? ?(\( ?(<<|<=|=|>=|>>|<|>) ?[0-9a-zA-Z:+~.-]+ ?\))? ?"
    r"(\[ ?!?[a-z0-9-]+( !?[a-z0-9-]+)* ?\])?( ?< ?!?[a-z0-9.+-]+( !?[a-z0-9.+-]+)* ?>)*"
)
# The ABI and the processor of the architectures that are not named after their processor.
_VARIANTS = {
    "armel": ("eabi", "arm"),
    "armhf": ("eabihf", "arm"),
    "x32": ("x32", "amd64"),
    "mips64": ("abi64", "mips64"),
    "mips64el": ("abi64", "mips64el"),
    "mipsn32": ("abin32", "mips64"),
    "mipsn32el": ("abin32", "mips64el"),
}


class Field(NamedTuple):
    first: int  # Indexes of lines.
    last: int
    value: str


class Requirement(NamedTuple):
    alternatives: tuple[Relation, ...]
    origin: str


def source_fields(document: Document) -> dict[str, Field]:
    """The first paragraph. python-debian would skip a broken line, and with it a dependency, and keeps no positions."""
    fields: dict[str, Field] = {}
    name = ""
    for index, line in enumerate(re.split(r"\r\n|\r|\n", text_of(document))):
        if line.startswith("#") or (not line.strip() and not fields):
            continue
        if not line.strip():
            break
        if line[0] in " \t" and name:
            fields[name] = Field(fields[name].first, index, f"{fields[name].value}\n{line}")
            continue
        if not (match := re.fullmatch(r"([!-9;-~]+)[ \t]*:(.*)", line)):
            raise BadInput(f'{document.name}:{index + 1}: neither "Field: value" nor an indented continuation')
        if (name := match[1].lower()) in fields:
            raise BadInput(f"{document.name}:{index + 1}: {match[1]} comes twice in one paragraph")
        if re.match(r"bu?i?u?ld[-_]?(?:dep|confl)", name) and name not in (known := FIELDS + CONFLICTS):
            raise BadInput(f"{document.name}:{index + 1}: unknown field {quote(name)}.{suggest(name[:40], known)}")
        fields[name] = Field(index, index, match[2])
    if "source" not in fields:
        raise BadInput(f"{document.name}:1: not a debian/control: its first paragraph has no Source field")
    _refuse_strays(document, max(field.last for field in fields.values()))
    return fields


def requirements(
    document: Document, arch: str, profiles: Collection[str], names: Collection[str]
) -> Iterator[Requirement]:
    """Those of the named fields that apply to a full build on this architecture, with these build profiles."""
    fields = source_fields(document)
    for field in (fields[name] for name in names if name in fields):
        origin = f"{document.name}:{field.first + 1}"
        for group in filter(str.strip, field.value.split(",")):
            if "|" in group and names == CONFLICTS:
                raise BadInput(f'{origin}: a conflict has no alternatives. Write a comma for "|".')
            parsed = [_parse(text, origin) for text in group.split("|")]
            if applying := [one for one in parsed if _fits_arch(one, arch) and _fits_profiles(one, profiles)]:
                yield Requirement(tuple(map(relation_of, applying)), origin)


def _refuse_strays(document: Document, last: int) -> None:
    """A blank line in the wrong place must not drop the dependencies that follow it."""
    after_blank = False
    for number, line in enumerate(document.content.splitlines()[last + 1 :], last + 2):
        is_field = line.lower().startswith((b"build-depends", b"build-conflicts"))
        if is_field or (after_blank and line[:1].isspace() and line.strip()):
            raise BadInput(f"{document.name}:{number}: a blank line above cuts this line off from its paragraph")
        after_blank = after_blank if line.startswith(b"#") else not line.strip()


def _parse(text: str, origin: str) -> PkgRelation.ParsedRelation:
    text = " ".join(text.split())
    name, rest = re.split(r"(?![^\s(\[<])", text, maxsplit=1)
    if not _RELATION.fullmatch(text := name.lower() + rest):
        raise BadInput(f'{origin}: {quote(text)} is not a dependency, such as "make (>= 4)". Is a comma missing?')
    tidy = re.sub(r"(?<=[<\[]) | (?=[>\]](?![=>]))", "", text).replace("><", "> <")
    return PkgRelation.parse_relations(tidy)[0][0]


def _fits_arch(relation: PkgRelation.ParsedRelation, arch: str) -> bool:
    if not (restrictions := relation["arch"]):
        return True
    return next((entry.enabled for entry in restrictions if _is_named(arch, entry.arch)), not restrictions[0].enabled)


def _is_named(arch: str, name: str) -> bool:
    """To dpkg an architecture is ABI-LIBC-SYSTEM-PROCESSOR, and a wildcard is the end of that with "any" in it."""
    if "any" not in (words := name.split("-")):
        return name in (arch, f"linux-{arch}")
    *start, last = arch.split("-")
    abi, processor = _VARIANTS.get(last, ("base", last))
    parts = (abi, *("gnu", "linux")[: 2 - len(start)], *start, processor)
    return all(word in ("any", part) for word, part in zip(reversed(words), reversed(parts), strict=False))


def _fits_profiles(relation: PkgRelation.ParsedRelation, profiles: Collection[str]) -> bool:
    formula = relation["restrictions"]
    return not formula or any(all(term.enabled == (term.profile in profiles) for term in terms) for terms in formula)
