"""Builds in a root shaped like Alpine."""

import shutil
import subprocess
import sys

import pytest

from tests.policy.roots import make
from tests.real_builds.checks import assert_hermetic, check
from tests.support import musl_root
from tests.support.apt import once, run
from tests.support.command import cagework, report
from tests.support.material import debian_source

ZIG = "0.14.1"


@pytest.fixture(scope="module")
def root():
    return musl_root.build()


def compile_c(source, program, *options):
    subprocess.run(
        ["musl-gcc", "-x", "c", "-", "-x", "none", "-o", program, *options], input=source, text=True, check=True
    )


def test_with_nothing_granted_the_denials_are_exactly_the_runtime_base(root, src):
    # The build's own static program starts without a grant, so each attempt at the shell is a judged denial.
    compile_c(
        '#include <unistd.h>\nint main() { return execl("/bin/sh", "sh", "-c", "ls /", (char *)0); }', "go", "-static"
    )
    policy, denied = src / "found.policy", []
    for _ in range(5):
        policy.write_text("".join(f"ro {path}\n" for path in denied))
        found = report("check", "--root", root, "--base", "none", "--policy", policy, "--", "./go")
        if not found["denials"]:
            break
        denied += {denial["path"] for denial in found["denials"]}
    assert found["verdict"] == "hermetic"
    printed = cagework("policy", "--root", root).stdout.partition("\nlist /\n")[2]
    assert sorted(denied) == sorted(line[3:] for line in printed.splitlines() if line.startswith("ro "))
    assert sorted(denied) == ["/bin/busybox", f"/{musl_root.LOADER}"]


def test_a_build_that_takes_the_roots_zlib_and_not_the_stores_is_impure(root, src, tmp_path):
    own = (root / "usr/lib/libz.so.1").resolve()
    entry = make(tmp_path / "store/5f3c9a-zlib", "usr/lib/libz.so.1 -> libz.so.1.9")
    shutil.copy(own, entry / "usr/lib/libz.so.1.9")
    compile_c("const char *zlibVersion(); int main() { return *zlibVersion() != '1'; }", "version", own)
    options = ("--root", root, "--store", entry.parent)
    assert check("./version", *options, src=src)["declare"] == ["zlib"]
    assert_hermetic(check("./version", *options, src=src, deps=["zlib"]))
    found = check("cp /usr/lib/libz.so /out || true", *options, src=src, deps=["zlib"])
    assert (found["verdict"], found["debt"]) == ("impure", {f"/usr/lib/{own.name}": ""})


def test_an_apk_package_is_named_and_then_declared(root, src):
    script = "cat /usr/include/zlib.h /usr/lib/libz.so >/out/all"
    assert sorted(check(script, "--root", root, src=src)["declare"]) == ["zlib", "zlib-dev"]
    assert_hermetic(check(script, "--root", root, src=src, deps=["zlib-dev"]))


def test_a_build_with_300_store_dependencies(root, src, tmp_path):
    names = [f"tool{number}" for number in range(300)]
    for name in names:
        tool = make(tmp_path / f"store/abc123-{name}", f"usr/bin/{name}", f"usr/share/{name}/data") / "usr/bin" / name
        tool.write_text(f"#!/bin/sh\ncat /usr/share/{name}/data; echo\n")
        tool.chmod(0o755)
    options = ("--root", root, "--store", tmp_path / "store")
    script = "for n in $(seq 0 299); do tool$n; done >/out/all"
    assert_hermetic(check(script, *options, "--out", tmp_path / "out", src=src, deps=names))
    assert (tmp_path / "out/all").read_text().split() == [f"usr/share/{name}/data" for name in names]
    assert check(script, *options, src=src, deps=names[:-1])["exit_status"] == 127


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_zlib_builds_with_zig(root, outside):
    wheel = once(f"zig/{ZIG}", lambda into: run(sys.executable, "-m", "pip", "install", "-t", into, f"ziglang=={ZIG}"))
    own = shutil.copytree(root, outside / "root", symlinks=True)
    shutil.copytree(wheel / "ziglang", own / "opt/zig")
    (own / "opt/zig/zig").chmod(0o755)
    (policy := outside / "zig.policy").write_text("ro /opt/zig\n")
    script = """
        ./configure --static
        $CC -DHAVE_UNISTD_H -I. -o /out/minigzip *.c test/minigzip.c
        test "$(echo hola | /out/minigzip | gunzip)" = hola
    """
    options = ("--root", own, "--env", f"CC=/opt/zig/zig cc -target {musl_root.ARCH}-linux-musl")
    assert_hermetic(check(script, *options, "--policy", policy, src=debian_source("zlib")))
    assert "/opt/zig/zig" in check(script, *options, src=debian_source("zlib"))["debt"]
