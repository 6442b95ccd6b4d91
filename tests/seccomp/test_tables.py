"""The generated tables have not drifted from their sources, and agree with an independent one."""

import os

import pytest

from cage_svc.seccomp.arch import ARCHES, SYSCALL_NAMES, argument_width, native
from cage_svc.seccomp.groups import BASIC
from cagework_core.errors import Unsupported
from tests.seccomp import libseccomp
from tools import seccomp_tables

each_arch = pytest.mark.parametrize("arch", ARCHES.values(), ids=list(ARCHES))
MEND = "run: python -m tools.seccomp_tables"


@each_arch
def test_numbers_have_not_drifted(arch):
    assert arch.numbers == seccomp_tables.numbers(arch.name), MEND


@each_arch
def test_numbers_agree_with_libseccomp(arch):
    shared = {name: number for name, number in arch.numbers.items() if libseccomp.knows(name, arch)}
    assert len(shared) > 300
    assert shared == {name: libseccomp.seccomp.resolve_syscall(libseccomp.token(arch), name) for name in shared}


@each_arch
def test_constants_have_not_drifted(arch):
    """Which names exist depends on the age of the headers. Their values do not."""
    found = seccomp_tables.constants(arch.name)
    shared = found.keys() & arch.constants.keys()
    assert len(shared) > 900
    assert {name: arch.constants[name] for name in shared} == {name: found[name] for name in shared}, MEND


def test_argument_widths_have_not_drifted():
    found = {name: widths for name, widths in seccomp_tables.widths().items() if name in SYSCALL_NAMES}
    found = {
        name: widths for name, widths in found.items() if argument_width(name, 0)
    }  # Kernels differ in their calls.
    assert len(found) > 300
    assert {name: tuple(filter(None, (argument_width(name, n) for n in range(6)))) for name in found} == found, MEND


def test_every_call_is_in_exactly_one_basic_group():
    assert sorted(" ".join(BASIC.values()).split()) == sorted(SYSCALL_NAMES)


def test_another_machine_is_refused(monkeypatch):
    assert native().name == os.uname().machine
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["Linux", "host", "6.1", "#1", "riscv64"]))
    with pytest.raises(Unsupported, match="this machine is riscv64"):
        native()
