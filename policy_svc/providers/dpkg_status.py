"""dpkg's status file, and which installed packages meet a relation. Importing this is slow."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from debian.deb822 import Deb822, PkgRelation
from debian.debian_support import version_compare

from cagework_core.errors import BadInput
from cagework_core.text import show
from policy_svc.providers.dpkg import Installed, Status

_FIELDS = ("Package", "Status", "Architecture", "Version", "Multi-Arch", "Essential", "Provides")
_NEEDS = ("Pre-Depends", "Depends")
_USABLE = ("installed", "triggers-pending", "triggers-awaited")
_ORDERS = {"<<": (-1,), "<=": (-1, 0), "<": (-1, 0), "=": (0,), ">=": (0, 1), ">": (0, 1), ">>": (1,)}


class Relation(NamedTuple):
    name: str
    arch: str = ""  # The qualifier after a colon.
    operator: str = ""
    version: str = ""

    def __str__(self) -> str:
        name = f"{self.name}:{self.arch}" if self.arch else self.name
        return f"{name} ({self.operator} {self.version})" if self.operator else name


def relation_of(parsed: PkgRelation.ParsedRelation) -> Relation:
    return Relation(parsed["name"], parsed["archqual"] or "", *(parsed["version"] or ()))


def parse_status(content: bytes, name: str) -> Status:
    # Descriptions are most of the file, and the library is slow for each line that it sees.
    wanted = re.findall(
        rf"(?mi)^(?:{'|'.join((*_FIELDS, *_NEEDS))}):.*(?:\n[ \t].*)*|^$", content.decode(errors="replace")
    )
    paragraphs = [dict(fields) for fields in Deb822.iter_paragraphs(wanted, use_apt_pkg=False)]
    paragraphs = [p for p in paragraphs if "Package" in p and p.get("Status", "").rpartition(" ")[2] in _USABLE]
    status = Status(_native(paragraphs), {}, {}, {})
    keyed = {}
    for fields in sorted(paragraphs, key=lambda fields: fields["Package"]):
        arch = fields.get("Architecture", "all")
        key = fields["Package"] if arch in ("all", status.native) else f"{fields['Package']}:{arch}"
        keyed[key] = fields
        version = fields.get("Version", "")
        status.packages[key] = (arch, version, fields.get("Multi-Arch", ""), fields.get("Essential") == "yes")
        status.offers.setdefault(fields["Package"], []).append((key, version))
    for key, fields in keyed.items():  # After all real names, so that a package comes before those that provide it.
        for provided, *_ in _relations(fields.get("Provides", "")):
            status.offers.setdefault(provided.name, []).append((key, provided.version))
    for key, fields in keyed.items():
        groups = [group for field in _NEEDS for group in _relations(fields.get(field, ""))]
        try:
            status.needs[key] = [(group[0].name, _meeting_need(status, group, key)) for group in groups]
        except BadInput as error:
            raise BadInput(f"{name}: {show(key)}: {error}") from None
    return status


def meeting(status: Status, group: Iterable[Relation], arch: str) -> tuple[str, ...]:
    """The installed packages that meet one of the alternatives, for a package or a build of this architecture."""
    found = (
        key
        for relation in group
        for key, version in status.offers.get(relation.name, ())
        if _fits(status, Installed(*status.packages[key]), relation.arch, arch) and _is_allowed(version, relation)
    )
    return tuple(dict.fromkeys(found))


def _meeting_need(status: Status, group: list[Relation], key: str) -> tuple[str, ...]:
    """Versions only decide between candidates: dpkg has already checked that one of them will do."""
    arch = key.partition(":")[2] or status.native
    any_version = meeting(status, [Relation(relation.name, relation.arch) for relation in group], arch)
    return (len(any_version) > 1 and meeting(status, group, arch)) or any_version


def _fits(status: Status, package: Installed, qualifier: str, asker: str) -> bool:
    arch = status.native if package.arch == "all" else package.arch
    if qualifier == "any":
        return arch == asker or package.multi_arch in ("allowed", "foreign")
    if qualifier:
        return arch == (status.native if qualifier == "native" else qualifier)
    return arch == asker or package.multi_arch == "foreign"


def _is_allowed(version: str, relation: Relation) -> bool:
    if not relation.operator:
        return True
    try:
        return bool(version) and version_compare(version, relation.version) in _ORDERS[relation.operator]
    except ValueError, KeyError:
        raise BadInput(f'"{show(str(relation))}" has no valid version') from None


def _relations(text: str) -> list[list[Relation]]:
    groups = PkgRelation.parse_relations(text) if text.strip() else []
    return [[relation_of(parsed) for parsed in group] for group in groups]


def _native(paragraphs: list[dict[str, str]]) -> str:
    arches = Counter(fields.get("Architecture", "all") for fields in paragraphs)
    own = (fields.get("Architecture", "all") for fields in paragraphs if fields["Package"] == "dpkg")
    return next(own, None) or next((arch for arch, _ in arches.most_common() if arch != "all"), "all")
