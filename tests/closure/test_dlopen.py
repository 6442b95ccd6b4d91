"""Libraries that a file says it may open later."""

import subprocess

import pytest

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from policy_svc.elf.closure import closure
from tests.closure.elf_files import elf

PROBE = r"""
#include <dlfcn.h>
#define JSON "[{\"soname\":[\"libabsent.so\",\"libplugin.so\"]}]"
__attribute__((used, section(".note.dlopen"), aligned(4))) static const struct {
    unsigned name_size, text_size, type; char name[4], text[(sizeof JSON + 3) & ~3];
} note = {4, sizeof JSON, 0x407c0c0a, "FDO", JSON};
int main(void) { return !dlopen("libplugin.so", RTLD_NOW); }
"""


def test_a_note_from_the_real_toolchain(tmp_path):
    (tmp_path / "libplugin.so").write_bytes(elf())
    subprocess.run(
        ["gcc", "-xc", "-", "-Wl,-rpath,$ORIGIN", "-o", tmp_path / "main"], input=PROBE, text=True, check=True
    )
    subprocess.run([tmp_path / "main"], check=True)
    files = dict(closure(RootFS(b"/"), [bytes(tmp_path / "main")]).files)
    assert files[bytes(tmp_path / "libplugin.so")] == f"may be opened by {tmp_path}/main"


def test_the_first_alternative_is_taken_with_all_that_it_needs(either):
    either.program(dlopen=[{"soname": ["liba.so.3", "liba.so.2", "liba.so.1"]}])
    either.add({"/lib/liba.so.2": elf("libb.so"), "/lib/liba.so.1": elf(), "/lib/libb.so": elf()})
    assert either.ours() == ({"/lib/liba.so.2", "/lib/libb.so"}, set())


@pytest.mark.parametrize("priority", ["required", "recommended", "suggested"])
def test_only_what_is_required_can_be_missing(either, priority):
    either.program(dlopen=[{"soname": [name], "priority": priority} for name in ("liba.so", "libb.so")])
    either.add({"/lib/libb.so": elf("libgone.so")})
    assert either.ours() == ({"/lib/libb.so"}, {"liba.so", "libgone.so"} if priority == "required" else set())


def test_an_auditor_is_included(glibc):
    glibc.program(audit="liba.so:libgone.so")
    glibc.add({"/lib/liba.so": elf()})
    assert glibc.ours() == ({"/lib/liba.so"}, set())


@pytest.mark.parametrize(
    "note",
    [b"{", b"7", b"[{}]", b'[{"soname":"liba.so"}]', b'[{"soname":[1]}]', b'[{"soname":["\\ud800"]}]', b"[" * 9999],
)
def test_a_bad_note_is_an_error(glibc, note):
    glibc.program(dlopen=note)
    with pytest.raises(BadInput, match="main: broken ELF file: a dlopen note"):
        glibc.closure()
