"""Programs as distributions ship them."""

import base64
import os
import shutil
import subprocess
from pathlib import Path

from cagework_core.rootfs import RootFS
from policy_svc.elf.closure import closure
from tests.closure.elf_files import AARCH64, GLIBC_LOADER, MUSL_LOADER, elf
from tests.closure.roots import dynamic_programs, fill, listed
from tests.support import material, musl_root, qemu


def always_loaded(fs, program):
    """The closure's code, without the named variants, and then all of it."""
    found = closure(fs, [os.fsencode(program)])
    code = {path: why for path, why in found.files[1:] if not why.startswith("read by")}
    certain = {path for path, why in code.items() if ", if " not in why and not why.startswith("may be")}
    return certain, set(code), {missing.name.decode() for missing in found.missing}


def assert_agrees(fs, program, output):
    paths, missing = listed(output)
    real = {fs.resolve(path.encode()).real for path in paths}
    certain, everything, our_missing = always_loaded(fs, program)
    assert certain <= real <= everything, program
    assert our_missing == missing, program


def test_every_dynamic_program_in_usr_bin():
    fs = RootFS(b"/")
    programs = dynamic_programs(Path("/usr/bin"))
    assert len(programs) > 200
    for program in programs:
        env = {"LD_TRACE_LOADED_OBJECTS": "1"}
        assert_agrees(fs, program, subprocess.check_output([GLIBC_LOADER, program], env=env, text=True))


def test_an_aarch64_root_agrees_with_its_own_loader_under_qemu(tmp_path):
    root = tmp_path / "root"
    packages = material.debian_root(["bash", "coreutils", "libc-bin"], "arm64")
    shutil.copytree(packages, root, symlinks=True, ignore=shutil.ignore_patterns("share", "gconv", "locale"))
    loader = "/lib/ld-linux-aarch64.so.1"
    local = {"/bin/local": elf("liba.so", "libc.so.6", interpreter=loader, machine=AARCH64)}
    fill(root, {**local, "/usr/local/lib/liba.so": elf(machine=AARCH64), "/usr/lib/liba.so": elf(machine=AARCH64)})
    programs = [f"/bin/{path.name}" for path in dynamic_programs(root / "bin") if path.parent == root / "bin"]
    script = f"""set -e; chroot /guest /sbin/ldconfig; base64 /guest/etc/ld.so.cache
        for program in {" ".join(programs)}; do echo @; chroot /guest {loader} --list $program; done"""
    booted = qemu.boot("6.1-arm64", script, {"/guest": root})
    assert booted.status == 0, booted.output
    cache, *outputs = booted.output.split("@")
    (root / "etc/ld.so.cache").write_bytes(base64.b64decode(cache))
    assert len(programs) > 20
    assert "/usr/local/lib/liba.so" in booted.output
    for program, output in zip(programs, outputs, strict=True):
        assert_agrees(RootFS(bytes(root)), program, output)


def test_the_closure_alone_runs_the_shell_of_a_musl_root(tmp_path):
    fs = RootFS(bytes(musl_root.build()))
    found = closure(fs, [b"/bin/sh"])
    assert [file.path.decode() for file in found.files] == ["/bin/busybox", MUSL_LOADER]
    fill(tmp_path, {file.path.decode(): fs.read(file.path) for file in found.files})
    fill(tmp_path, {link.decode(): os.readlink(fs.resolve(link, follow=False).host).decode() for link in found.links})
    assert subprocess.check_output(["chroot", tmp_path, "/bin/sh", "-c", "echo ran"]) == b"ran\n"


def test_a_shared_library_gets_the_loader_that_it_was_built_for():
    on_musl = closure(RootFS(bytes(musl_root.build())), [b"/usr/lib/libz.so.1"])
    assert [file.path.decode() for file in on_musl.files][1:] == [MUSL_LOADER]
    on_glibc = closure(RootFS(b"/"), [b"/lib/x86_64-linux-gnu/libm.so.6"])
    assert os.path.realpath(b"/lib/x86_64-linux-gnu/libc.so.6") in dict(on_glibc.files)
    assert not on_musl.missing + on_glibc.missing


def test_a_static_program_needs_only_itself():
    assert [file.path for file in closure(RootFS(b"/"), [b"/sbin/ldconfig"]).files] == [
        os.path.realpath(b"/sbin/ldconfig")
    ]
