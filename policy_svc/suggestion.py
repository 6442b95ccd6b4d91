"""From the files that a build used to the declarations that it lacks, and those that it can do without."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Set

from cagework_core.errors import BadInput
from cagework_core.paths import is_covered, join, parent
from cagework_core.rootfs import RootFS
from cagework_core.text import show
from cagework_core.values.derivation import Suggestion
from cagework_core.values.evidence import Denial
from policy_svc.attribution import READING, Attributor
from policy_svc.derivation import Derivation
from policy_svc.drop_ins import undeclared_drop_ins
from policy_svc.elf.closure import loaded_by
from policy_svc.elf.image import Images
from policy_svc.places import CONTRACT_GRANTS, readable_by
from policy_svc.probes import perhaps_probed
from policy_svc.providers.provider import Dependency
from policy_svc.spec import Declaration

_Key = tuple[str, bytes]


class Suggester:
    def __init__(self, derivation: Derivation) -> None:
        self._derivation, self._setting = derivation, derivation.setting
        self._reaches: dict[Declaration, set[_Key]] = {}

    def suggest(self, used: Collection[bytes]) -> Suggestion:
        derivation = self._derivation
        free = readable_by((*CONTRACT_GRANTS, *derivation.base_grants, *derivation.own.grants))
        files = zip(map(_key, derivation.dependencies), derivation.contents.files, strict=True)
        bringers = {path: key for key, paths in files for path in paths}
        # A survey shows them, and a tool that reads them all has used none.
        free.update(undeclared_drop_ins(self._setting.view, derivation.readable, used))
        paths = [path for path in dict.fromkeys(map(_checked, used)) if not is_covered(path, free)]

        attributor = Attributor(self._setting)
        beyond = {path: attributor.attribute(Denial(path, READING)) for path in paths if path not in bringers}
        expected = {path for path, attribution in beyond.items() if attribution.expectation}
        probed = perhaps_probed(beyond, used) | _parts_of_modules(expected, beyond, self._setting.view)
        spared = expected | _collateral(expected, probed, paths, self._setting.view)
        lacking = {path: attribution.provider for path, attribution in beyond.items() if path not in spared}
        return Suggestion(
            declare=self._fewest(set(filter(None, lacking.values()))),
            unused=self._unused({bringers[path] for path in paths if path in bringers}, set(paths)),
            irreducible=tuple(sorted(path for path, provider in lacking.items() if not provider)),
        )

    def _fewest(self, needed: Set[str]) -> tuple[str, ...]:
        reaches = {name: self._reach(_named(name)) for name in sorted(needed)}
        keys = {name: _key(self._setting.closure_of([_named(name)])[0]) for name, reach in reaches.items() if reach}
        chosen: list[str] = []
        covered: set[_Key] = set()
        for name in sorted(keys, key=lambda name: -len(reaches[name])):
            if keys[name] not in covered:
                chosen.append(name)
                covered |= reaches[name]
        # Together, they may settle a choice between packages in another way than each does alone.
        together = set(map(_key, self._setting.closure_of([*self._setting.declarations, *map(_named, chosen)])))
        return tuple(sorted({*chosen, *(name for name, key in keys.items() if key not in together)}))

    def _unused(self, useful: Set[_Key], paths: Set[bytes]) -> tuple[str, ...]:
        """All of these can go at once: of two that stand in for each other, one is kept."""
        declared = {declaration.name: declaration for declaration in self._setting.declarations}.values()
        brings = {declaration: self._reach(declaration) & useful for declaration in declared}
        bringers = Counter(key for keys in brings.values() for key in keys)
        unused = set()

        def worth(declaration: Declaration) -> int:
            """First go those that only depend on what is used, the widest first; then those that others pull in."""
            size = len(self._reach(declaration))
            return size if brings[declaration] and self._serves(declaration, useful, paths) else -size

        for declaration in sorted(declared, key=worth):
            if all(bringers[key] > 1 for key in brings[declaration]):
                bringers.subtract(brings[declaration])
                unused.add(declaration)
        return tuple(show(declaration.name) for declaration in declared if declaration in unused)

    def _serves(self, declaration: Declaration, useful: Set[_Key], paths: Set[bytes]) -> bool:
        """Whether it has a used file itself, or a link to one, and does not merely depend on one that has."""
        itself, packages = self._setting.closure_of([declaration])[0], self._setting.packages
        if _key(itself) in useful or itself.tree or not packages:
            return _key(itself) in useful
        for _, listed in packages.listings([itself.name], lambda _: None):
            for path in listed:
                with contextlib.suppress(BadInput):
                    if self._setting.root.resolve(path).real in paths:
                        return True
        return False

    def _reach(self, declaration: Declaration) -> set[_Key]:
        if declaration not in self._reaches:
            self._reaches[declaration] = set(map(_key, self._setting.closure_of([declaration])))
        return self._reaches[declaration]


def _key(dependency: Dependency) -> _Key:
    return ("", dependency.tree) if dependency.tree else (dependency.name, b"")


def _named(name: str) -> Declaration:
    return Declaration(os.fsencode(name), b"", "")


def _checked(path: bytes) -> bytes:
    if not path.startswith(b"/") or b"\0" in path:
        raise BadInput(f'"{show(path)}" is not an absolute path')
    return path


def _collateral(expected: Set[bytes], probed: Set[bytes], used: Iterable[bytes], fs: RootFS) -> set[bytes]:
    """The libraries that only an expected plugin loads, or only a probe opens, since a survey lets both go ahead.

    If the build needs one of them after all, the enforcing build says so.
    """
    images = Images(fs)
    collateral = loaded_by(images, (path for path in expected if _may_load(path, fs))).union(probed)
    if not collateral - expected:
        return set()
    return collateral - loaded_by(images, (path for path in used if path not in collateral and _may_load(path, fs)))


def _parts_of_modules(expected: Set[bytes], used: Iterable[bytes], fs: RootFS) -> set[bytes]:
    """Perl's Locale/gettext.pm goes on to load auto/Locale/gettext/gettext.so, and a .pth file what it imports."""
    marks = [b"/%s/%s/" % tuple(path[:-3].split(b"/")[-2:]) for path in expected if path.endswith(b".pm")]
    for hook in (path for path in expected if path.endswith(b".pth")):
        with contextlib.suppress(BadInput):
            modules = re.findall(rb"""import(?: |__\(['"])(\w+)""", fs.read(hook))
            marks += (join(parent(hook), module) + end for module in modules for end in (b"/", b"."))
    return {path for path in used if any(mark in path for mark in marks)}


def _may_load(path: bytes, fs: RootFS) -> bool:
    return b".so" in os.path.basename(path) or bool(fs.resolve(path).mode & 0o111)
