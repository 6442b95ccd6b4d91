"""Broken and hostile roots give one clear error, and never lead to the host."""

import contextlib
import io
import os
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from policy_svc.elf import ldconfig, shebang
from policy_svc.elf.closure import closure
from policy_svc.elf.reader import read_image
from tests.closure.elf_files import AARCH64, GLIBC_LOADER, elf
from tests.closure.roots import PROGRAM, fill
from tests.support.command import CAGEWORK

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
RICH = {"interpreter": GLIBC_LOADER, "runpath": "$ORIGIN:/$LIB", "soname": "s", "dlopen": [{"soname": ["libb.so"]}]}


def mutations(data, count, span):
    rng = random.Random(len(data))
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(rng.randint(1, 4)):
            patch = rng.choice([rng.randbytes(1), rng.randbytes(1), b"\xff" * 8, bytes(4), b"\xff\xff\xff\x7f"])
            at = rng.randrange(span)
            changed[at : at + len(patch)] = patch
        yield bytes(changed)


def pieces(*words):
    return st.lists(st.sampled_from(words) | st.binary(max_size=2), max_size=12).map(b"".join)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("order", ["<", ">"])
def test_every_class_and_byte_order_is_read(bits, order):
    image = read_image(io.BytesIO(elf("liba.so", bits=bits, order=order, **RICH)))
    assert image.target == ("x86_64", bits, order == "<")
    assert (image.needed, image.runpath, image.dlopens) == ((b"liba.so",), b"$ORIGIN:/$LIB", (((b"libb.so",), False),))


def test_every_truncation_is_noticed():
    data = elf("liba.so", **RICH)
    assert not read_image(io.BytesIO(data)).fault
    assert all("cut short" in read_image(io.BytesIO(data[:length])).fault for length in range(1, len(data)))


def test_section_headers_do_not_matter():
    data = Path("/bin/ls").read_bytes()
    damaged = data[:40] + b"\xff" * 8 + data[48:58] + b"\xff" * 6 + data[64:]
    assert b"libc.so.6" in read_image(io.BytesIO(damaged)).needed


@pytest.mark.parametrize("bits", [32, 64])
def test_fuzzed_elf_files_are_read_or_refused(bits):
    data = elf("liba.so", bits=bits, **RICH)
    faults = [read_image(io.BytesIO(case)).fault for case in mutations(data, 1500, len(data) - 1024)]
    assert "" in faults
    assert len(set(faults)) > 10


def test_fuzzed_programs_give_a_closure_or_one_line(glibc):
    glibc.add({"/lib/liba.so": elf(), "/lib/libb.so": elf()})
    data, outcomes = elf("liba.so", **RICH), set()
    for case in mutations(data, 300, len(data) - 1024):
        glibc.add({PROGRAM: case})
        try:
            outcomes.add(bool(glibc.closure().missing))
        except BadInput as error:
            outcomes.add(str(error).isprintable() and "refused")
    assert outcomes == {True, False, "refused"}


@pytest.mark.parametrize("layout", ["new", "compat", "old"])
def test_fuzzed_loader_caches_never_fail(glibc, layout):
    glibc.add({"/lib/liba.so": elf()})
    glibc.ldconfig("--format", layout)
    data = (glibc.path / "etc/ld.so.cache").read_bytes()
    cases = [*mutations(data, 1000, len(data)), *(data[:length] for length in range(len(data)))]
    assert {b"liba.so" in ldconfig.read_cache(io.BytesIO(case), True) for case in cases} == {True, False}


@SEEDED
@given(pieces(b"-S", b"-u", b"-i", b"--", b"--s=", b" ", b"'", b'"', b"\\", b"${A}", b"=", b"#", b"\n", b"x"))
def test_fuzzed_shebangs_give_a_command_or_an_error(text):
    with contextlib.suppress(BadInput):
        assert shebang.parse(b"#!" + text)[0]
    with contextlib.suppress(BadInput):
        assert b"=" not in shebang.env_command(text, {b"A": b"-S${A}"})[0]


def test_fuzzed_ld_so_conf_gives_absolute_directories(tmp_path):
    @SEEDED
    @given(pieces(b"include ", b"\n", b"/", b"*", b"[", b"]", b"-", b"..", b"conf", b"#", b"=", b"\0", b" "))
    def check(text):
        (tmp_path / "conf").write_bytes(text)
        assert all(name.startswith(b"/") for name in ldconfig.configured_folders(RootFS(bytes(tmp_path)), b"/conf"))

    check()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (elf()[:200], "liba.so: broken ELF file: it is cut short .* .needed by /app/bin/main"),
        (b"INPUT(libb.so)", "liba.so: not an ELF file"),
        ("liba.so", "too many levels of symbolic links"),
        ("/lib", "not a regular file"),
        (elf(*["libb.so"] * 5000), "more than 4096 dynamic entries"),
        (elf("x" * 70_000), "a name has no end"),
        (elf(runpath="x" * 60_000, tags=[(1, 1)] * 4000), "names and notes take more than"),
        (elf(*map(str, range(4000)), runpath=":".join(f"/{n}" for n in range(9000))), "more than 200000 steps"),
        (elf(*map(str, range(4000)), runpath="/" + "$ORIGIN" * 9000), "more than 200000 steps"),
        (elf(*map(str, range(4000)), runpath="/." * 30_000 + "/lib"), "more than 200000 steps"),
        (elf()[:56] + struct.pack("H", 0xFFFF) + elf()[58:], "65535 program headers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_library_is_one_clear_error(either, content, message):
    either.program("liba.so")
    either.add({"/lib/liba.so": content})
    with pytest.raises(BadInput, match=message):
        either.closure()


def test_musl_stops_at_another_machines_library(musl):
    musl.program("liba.so")
    musl.add({"/lib/liba.so": elf(machine=AARCH64), "/usr/lib/liba.so": elf()})
    with pytest.raises(BadInput, match="built for another machine"):
        musl.closure()


@pytest.mark.parametrize("path", ["/lib/liba.so", "/etc/ld.so.cache", PROGRAM, GLIBC_LOADER])
def test_a_fifo_is_refused_and_not_waited_for(glibc, path):
    glibc.program("liba.so")
    glibc.add({path: b""})
    (glibc.path / path[1:]).unlink()
    os.mkfifo(glibc.path / path[1:])
    with pytest.raises(BadInput, match=f"{path}: not a regular file"):
        glibc.closure()


def test_includes_that_multiply_are_refused(tmp_path):
    fill(tmp_path, {"conf": b"include /*/*/*/*/*/*/*/*/*/*", **{str(number): "." for number in range(9)}})
    with pytest.raises(BadInput, match="more than 20000 lookups"):
        ldconfig.configured_folders(RootFS(bytes(tmp_path)), b"/conf")


def test_nothing_outside_the_root_is_opened(glibc, tmp_path):
    outside = fill(tmp_path / "outside", {f"lib{letter}.so": elf() for letter in "abdefg"})
    fill(outside, {"conf": b"/opt", "cache": b""})
    names = ["liba.so", "libb.so", "libd.so", f"{outside}/libe.so", "/../outside/libf.so", "libg.so"]
    glibc.program(*names, "libhere.so", runpath=f"$ORIGIN/../../../outside:{outside}:/up")
    glibc.add({"/lib/liba.so": f"{outside}/liba.so", "/lib/libb.so": "../../outside/libb.so", "/up": "../outside"})
    glibc.add({"/etc/ld.so.cache": f"{outside}/cache", "/etc/ld.so.conf": f"include {outside}/c*".encode()})
    glibc.add({"/lib/libhere.so": elf(), "/opt/libg.so": elf()})
    log = tmp_path / "log"
    command = ["strace", "-o", log, "-y", "-s", "0", "-e", "trace=openat", *CAGEWORK, "closure", "--root", glibc.path]
    subprocess.run([*command, PROGRAM], capture_output=True, check=False)
    opened = re.findall(r"= \d+<(.*)>", log.read_text())  # The kernel's own name for each file that was opened.
    assert f"{glibc.path}/lib/libhere.so" in opened
    assert not [path for path in opened if path.startswith(str(outside))]
    glibc.expect("/lib/libhere.so", missing=names)


def test_a_program_is_never_run(tmp_path):
    fill(tmp_path, {"script": f"#!/bin/sh\n: > {tmp_path}/ran\n".encode()})
    assert len(closure(RootFS(b"/"), [bytes(tmp_path / "script")]).files) > 1
    assert not (tmp_path / "ran").exists()
    subprocess.run([tmp_path / "script"], check=True)
    assert (tmp_path / "ran").exists()
