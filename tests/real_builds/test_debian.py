"""Real packages on this host, with the shipped bases and expectations alone."""

import subprocess

from tests.real_builds.checks import assert_hermetic, check
from tests.support.command import report
from tests.support.material import debian_source

BUILD_ESSENTIAL = ("--base", "build-essential")
ZLIB = "CFLAGS=-O0 ./configure --prefix=/usr && make -j2 && make install DESTDIR=/out"


def test_tree_is_hermetic_with_its_toolchain_declared_and_not_without(tmp_path):
    script, src = "make -j2 CFLAGS=-O0 && cp tree /out", debian_source("tree")
    assert_hermetic(check(script, "--out", tmp_path / "out", src=src, deps=["make", "gcc", "libc6-dev"]))
    assert subprocess.check_output([tmp_path / "out/tree", "--version"]).startswith(b"tree v")
    lacking = check(script, src=src, deps=["make", "gcc"])
    assert (lacking["verdict"], lacking["declare"]) == ("impure", ["libc6-dev"])


def test_zlib_runs_to_its_end_with_every_denial_named_and_attributed(tmp_path):
    found = check(ZLIB, *BUILD_ESSENTIAL, "--out", tmp_path / "out", src=debian_source("zlib"))
    assert_hermetic(found)
    assert (tmp_path / "out/usr/lib/libz.so").read_bytes().startswith(b"\x7fELF")
    assert sum(denial["count"] for denial in found["denials"]) + 1 == found["evidence"]["kernel_denials"]
    assert all(denial["path"] and denial["why"] for denial in found["denials"])
    assert "tzdata" in {denial["provider"] for denial in found["denials"]}


def test_a_survey_of_zlib_names_its_toolchain_and_not_what_ldconfig_scans():
    found = report("survey", "--src", debian_source("zlib"), "--", "sh", "-ec", ZLIB)
    assert (found["status"], found["declare"]) == (0, ["gcc", "libc6-dev", "make"])


def test_cjson_is_hermetic_with_cmake_declared_and_not_without(tmp_path):
    script, src = "cmake -B b -DENABLE_CJSON_TEST=OFF && make -C b install DESTDIR=/out", debian_source("cjson")
    assert_hermetic(check(script, *BUILD_ESSENTIAL, "--out", tmp_path / "out", src=src, deps=["cmake"]))
    assert (tmp_path / "out/usr/local/lib/libcjson.so").exists()
    assert check(script, *BUILD_ESSENTIAL, src=src)["declare"] == ["cmake"]


def test_libgpg_error_swallows_its_denial_of_readline_and_is_impure(tmp_path):
    script, src = "./configure && cp config.h /out", debian_source("libgpg-error")
    found = check(script, *BUILD_ESSENTIAL, "--out", tmp_path / "out", src=src)
    assert (found["verdict"], found["exit_status"], found["declare"][0]) == ("impure", 0, "libreadline-dev")
    assert found["denials"][0]["path"] == "/usr/include/readline/readline.h"
    assert "#undef HAVE_LIBREADLINE" in (tmp_path / "out/config.h").read_text()


def test_libgpg_error_is_hermetic_on_the_autotools_base_with_readline_declared(tmp_path):
    script = "./configure --disable-tests --disable-doc CFLAGS=-O0 && make -j2 install DESTDIR=/out && cp config.h /out"
    options = ("--base", "autotools", "--out", tmp_path / "out")
    deps = ["make", "gcc", "file", "gettext", "libreadline-dev"]
    assert_hermetic(check(script, *options, src=debian_source("libgpg-error"), deps=deps))
    assert "#define HAVE_LIBREADLINE 1" in (tmp_path / "out/config.h").read_text()


def test_dpkg_buildpackage_runs_under_its_control_file(tmp_path):
    src = debian_source("tree")
    script = "cp -a /src /tmp/tree && cd /tmp/tree && dpkg-buildpackage -b --no-sign && cp ../*.deb /out"
    options = ("--control", src / "debian/control", "--env", "DEB_BUILD_OPTIONS=noopt", "--out", tmp_path / "out")
    assert_hermetic(check(script, *options, src=src))
    (package,) = (tmp_path / "out").glob("tree_*.deb")
    assert b"./usr/bin/tree" in subprocess.check_output(["dpkg-deb", "--contents", package])
    assert "debhelper" in check(script, *BUILD_ESSENTIAL, src=src)["declare"]
