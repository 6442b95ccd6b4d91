"""From declared names to dependencies: trees, a provider's entries, and what sibling recipes add."""

import os
from collections.abc import Iterable, Iterator

from cagework_core.errors import BadInput
from cagework_core.text import show
from policy_svc.documents import read_document
from policy_svc.providers.dpkg import Dpkg
from policy_svc.providers.packages import Packages
from policy_svc.providers.provider import Dependency, Provider
from policy_svc.spec import Declaration, Spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from policy_svc.control import Requirement


class Resolver:
    """`siblings` is the recipe's folder, where NAME.toml adds its own dependencies to NAME."""

    def __init__(self, provider: Provider | None, siblings: bytes) -> None:
        self._provider, self._siblings = provider, siblings
        self._children: dict[bytes, list[Declaration]] = {}
        self._found: dict[Declaration, Dependency | None] = {}

    def expand(self, declarations: Iterable[Declaration], recipe: bytes = b"") -> list[Dependency]:
        """The declared ones in their order, then what their recipes add. `recipe` is the file that declares them."""
        return self._find_all(self._reach(list(declarations), recipe))

    def refuse_cycle(self, recipe: bytes, names: Iterable[bytes]) -> None:
        """Raises what `expand` would, once the recipe declared these names."""
        declarations = [Declaration(name, self._siblings, show(recipe)) for name in names]
        self._children[_name_of(recipe)] = declarations
        self._reach(declarations, recipe)

    def _reach(self, declared: list[Declaration], recipe: bytes) -> dict[Declaration, str]:
        """Each declaration, with the name that asked for it."""
        reached = dict.fromkeys(declared, "")
        done: set[bytes] = set()
        for start in declared:
            # Depth first, with its own stack, since a chain can be longer than Python's.
            trail = {_name_of(recipe) if start.origin else b"": iter([start])}
            while trail:
                asker = next(reversed(trail))
                if (declaration := next(trail[asker], None)) is None:
                    del trail[asker]
                    done.update([asker] if trail else [])
                    continue
                reached.setdefault(declaration, os.fsdecode(asker))
                if declaration.name == asker:  # A bootstrap: make.toml is built with the make that exists already.
                    continue
                if declaration.name in trail and self._added_by(declaration.name):
                    names = [*trail, declaration.name]
                    cycle = " -> ".join(map(show, names[names.index(declaration.name) :]))
                    raise BadInput(f"{declaration.origin}: the recipes depend on each other in a cycle: {cycle}")
                if declaration.name not in done and (children := self._added_by(declaration.name)):
                    trail[declaration.name] = iter(children)
        return reached

    def _find_all(self, reached: dict[Declaration, str]) -> list[Dependency]:
        dependencies: dict[bytes | str, Dependency] = {}
        missing = []
        for declaration, needed_by in reached.items():
            if found := self._find(declaration):
                dependencies.setdefault(found.tree or found.name, found._replace(needed_by=needed_by))
            else:
                missing.append(declaration)
        if missing:
            origin = missing[0].origin
            names = list(dict.fromkeys(os.fsdecode(declaration.name) for declaration in missing))
            raise BadInput(f"{origin and origin + ': '}{explain_missing(self._provider, names)}")
        return list(dependencies.values())

    def _find(self, declaration: Declaration) -> Dependency | None:
        if declaration not in self._found:
            name, folder, origin = declaration
            where = origin and f"{origin}: "
            if not name:
                raise BadInput("a dependency's name is empty")
            if b"/" not in name:
                self._found[declaration] = self._provider.find(os.fsdecode(name)) if self._provider else None
            elif os.path.isdir(tree := os.path.join(folder, name)):
                if (tree := os.path.realpath(tree)) == b"/":
                    raise BadInput(f'{where}"/" cannot be a dependency. The policy line "ro /" grants it.')
                self._found[declaration] = Dependency(os.fsdecode(name), tree)
            else:
                raise BadInput(f"{where}the dependency {show(name)} is not a directory")
        return self._found[declaration]

    def _added_by(self, name: bytes) -> list[Declaration]:
        if name not in self._children:
            self._children[name] = []
            path = os.path.join(self._siblings, name + b".toml")
            if self._siblings and b"/" not in name and os.path.lexists(path):
                from policy_svc.recipe import MAX_BYTES, deps_of

                deps = deps_of(read_document(path, limit=MAX_BYTES))
                self._children[name] = [Declaration(dep, self._siblings, show(path)) for dep in deps]
        return self._children[name]


def _name_of(recipe: bytes) -> bytes:
    """The name by which its siblings find it, if they can."""
    return os.path.basename(recipe).removesuffix(b".toml") if recipe.endswith(b".toml") else b""


def explain_missing(provider: Provider | None, names: list[str]) -> str:
    if provider:
        return provider.explain_missing(names)
    return (
        f"{', '.join(map(show, names))}: there is no store, and the root has no dpkg or apk database."
        f" Give --store, or name a tree with a slash, such as ./{show(names[0])}."
    )


def control_relations(spec: Spec, arch: str, fields: tuple[str, ...]) -> Iterator[Requirement]:
    from policy_svc import control

    profiles = os.fsdecode(spec.env.get(b"DEB_BUILD_PROFILES", b"")).split()
    return control.requirements(read_document(spec.control, limit=control.MAX_BYTES), arch, profiles, fields)


def control_declarations(spec: Spec, provider: Provider | None, packages: Packages | None) -> Iterator[Declaration]:
    """For each build dependency of the control file, the first of its alternatives that is there."""
    from policy_svc import control
    from policy_svc.providers.dpkg_status import meeting

    if not isinstance(packages, Dpkg):
        raise BadInput(f"{show(spec.control)}: a control file needs a root with a dpkg database")
    status, unmet = packages.status, []
    for requirement in control_relations(spec, status.native, control.FIELDS):
        first = requirement.alternatives[0].name
        if provider is packages:
            try:
                names = meeting(status, requirement.alternatives, status.native)
            except BadInput as error:
                raise BadInput(f"{requirement.origin}: {error}") from None
            name = packages.preferred((first, names)) or next(iter(names), None)
        else:
            name = next((one.name for one in requirement.alternatives if provider and provider.find(one.name)), first)
        if name:
            yield Declaration(os.fsencode(name), b"", requirement.origin)
        else:
            unmet.append(requirement)
    if unmet:
        wanted = ", ".join(" | ".join(map(str, requirement.alternatives)) for requirement in unmet)
        raise BadInput(f"{unmet[0].origin}: not installed: {wanted}. To install: apt-get satisfy '{wanted}'")
