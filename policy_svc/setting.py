"""All that one request knows about a build. Each part is worked out when it is first asked for."""

import os
from collections.abc import Iterable
from functools import cached_property

from cagework_core.errors import BadInput
from cagework_core.private import private_places
from cagework_core.rootfs import RootFS
from cagework_core.text import show
from cagework_core.values.build import Build
from policy_svc.bases import base_named
from policy_svc.dependencies import Resolver, control_declarations
from policy_svc.providers import apk, dpkg
from policy_svc.providers.packages import Packages
from policy_svc.providers.provider import Dependency, Provider
from policy_svc.providers.store import Store
from policy_svc.spec import Declaration, read_spec


class Setting:
    def __init__(self, build: Build, whole_store: bool = False) -> None:
        self._whole_store = whole_store
        self.spec = spec = read_spec(build)
        self.root = RootFS(spec.root)
        self.packages: Packages | None = None
        if self.root.resolve(dpkg.STATUS).mode:
            self.packages = dpkg.Dpkg(self.root)
        elif self.root.resolve(apk.INSTALLED).mode:
            self.packages = apk.Apk(self.root)
        self.store = Store(spec.store, self.root.root) if spec.store else None
        self.provider: Provider | None = self.store or self.packages
        usual = "essential" if isinstance(self.packages, dpkg.Dpkg) else "shell"
        self.base_name = spec.base or ("build-essential" if spec.control else usual)
        self.base = base_named(self.base_name)
        self._resolver = Resolver(self.provider, os.path.dirname(spec.recipe))

    @cached_property
    def declarations(self) -> list[Declaration]:
        from_control = control_declarations(self.spec, self.provider, self.packages) if self.spec.control else ()
        return [*self.spec.declarations, *from_control]

    @cached_property
    def base_packages(self) -> list[Dependency]:
        if not self.base.essential:
            return []
        if not isinstance(self.packages, dpkg.Dpkg):
            root = show(self.root.root)
            raise BadInput(f'the base "{self.base_name}" needs a dpkg database, and {root} has none. Try "shell".')
        if missing := [name for name in self.base.packages if name not in self.packages.needs]:
            raise BadInput(f'the base "{self.base_name}" needs {self.packages.explain_missing(missing)}')
        return self.packages.close(map(Dependency, (*self.packages.essential(), *self.base.packages)))

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Those beyond the base."""
        return self.closure_of(self.declarations)

    @cached_property
    def trees(self) -> list[Dependency]:
        """The first is on top."""
        declarations = self.declarations if self.store else self.spec.declarations
        return [found for found in self._resolver.expand(declarations, self.spec.recipe) if found.tree]

    @cached_property
    def offered(self) -> list[Dependency]:
        """The undeclared entries of the store that a survey lays below the trees."""
        if not self.store or not self._whole_store:
            return []
        declared = {found.tree for found in self.trees}
        return list({entry.tree: entry for entry in self.store.entries() if entry.tree not in declared}.values())

    @cached_property
    def view(self) -> RootFS:
        layers = [(found.tree, b"/") for found in (*self.trees, *self.offered)]
        return RootFS(self.root.root, layers) if layers else self.root

    @cached_property
    def private(self) -> set[bytes]:
        return private_places(self.root.root)

    def closure_of(self, declarations: Iterable[Declaration]) -> list[Dependency]:
        """What these declarations bring, beyond the base."""
        found = self._resolver.expand(declarations, self.spec.recipe)
        wanted = [dependency for dependency in found if not dependency.tree]
        have = (package.name for package in self.base_packages)
        packages = self.packages.close(wanted, have) if self.packages and wanted else []
        return [*(dependency for dependency in found if dependency.tree), *packages]
