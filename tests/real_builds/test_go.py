"""Debian's Go under the build profile."""

import pytest

from tests.real_builds.checks import assert_hermetic, check
from tests.support.builds import write
from tests.support.command import report
from tests.support.material import debian_root

pytestmark = pytest.mark.slow

PROGRAM = """package main

// #cgo LDFLAGS: -lz
// #include <zlib.h>
import "C"
import ("fmt"; "net"; "os")

func main() {
	addresses, _ := net.LookupIP(os.Args[1])
	fmt.Println(C.adler32(0, nil, 0), addresses)
}
"""


def test_fix_brings_cgo_to_hermetic_and_gos_own_resolver_finds_localhost(src, tmp_path):
    go = debian_root(["golang-1.19-go", "golang-1.19-src"], depends=False)
    write(src / "main.go", PROGRAM)
    policy = write(tmp_path / "policy", f"ro {go}\n")
    script = f"{go}/usr/lib/go-1.19/bin/go build -o /out/main main.go"
    fixed = report("fix", "--policy", policy, "--", "sh", "-c", script)
    assert (fixed["declare"], fixed["verdict"]) == (["gcc", "zlib1g-dev"], "hermetic"), fixed["log"]
    assert_hermetic(check(script, "--policy", policy, "--out", src / "out", src=src, deps=fixed["declare"]))

    found = check("GODEBUG=netdns=go out/main localhost", src=src)
    assert_hermetic(found)
    assert found["log"] == "1 [127.0.0.1]\n"
    assert check("GODEBUG=netdns=go out/main example.invalid", src=src)["verdict"] == "impure"
