"""Shipped expectations against the probes that they are for."""

import os
import shutil

import pytest

from tests.real_builds.checks import assert_hermetic, check
from tests.support.command import report
from tests.support.material import debian_root

AUTOTOOLS = ("--base", "autotools")
LIBRARIES = f"/usr/lib/{os.uname().machine}-linux-gnu"


@pytest.mark.parametrize(
    ("script", "options", "probed"),
    [
        ("date", (), "/etc/localtime"),
        ("TZ=GMT date", (), "/usr/share/zoneinfo/GMT"),
        ("LC_ALL=C.UTF-8 sed 1d /dev/null", AUTOTOOLS, "/usr/lib/locale/C.utf8/LC_IDENTIFICATION"),
        ("LC_ALL=C.UTF-8 bash -c true", AUTOTOOLS, "/usr/share/locale/locale.alias"),
        ("LC_ALL=C.UTF-8 bash -c 'printf \\\\u00e9'", AUTOTOOLS, f"{LIBRARIES}/gconv/gconv-modules"),
        ("LC_ALL=C.UTF-8 LANGUAGE=de ls /absent || true", (), "/usr/share/locale/de/LC_MESSAGES/libc.mo"),
        ("ar rc a.a /etc/passwd", ("--dep", "binutils"), "/usr/lib/bfd-plugins/liblto_plugin.so"),
        ("c99 --version || ldd --version || true", AUTOTOOLS, "/usr/bin/c99"),
        ("cat /etc/ld.so.conf || ldconfig || true", AUTOTOOLS, "/sbin/ldconfig"),
        ("mt '-?' || true", (), "/bin/mt"),
    ],
)
def test_a_probe_stays_denied_and_is_not_debt(src, script, options, probed):
    found = check(script, *options, src=src)
    assert_hermetic(found)
    assert os.path.realpath(probed) in found["expected"]


def test_a_preload_file_is_not_debt(src, outside):
    root = shutil.copytree(debian_root(["dash"]), outside / "root", symlinks=True)
    (root / "etc/ld.so.preload").touch()
    found = check("true", "--root", root, src=src)
    assert_hermetic(found)
    assert found["expected"] == {"/etc/ld.so.preload"}


def test_another_time_zone_is_a_dependency(src):
    assert check("TZ=America/New_York date", src=src)["declare"] == ["tzdata"]


def test_a_library_is_excused_only_while_ldconfig_alone_wants_it(src):
    library = os.path.realpath(f"{LIBRARIES}/libreadline.so")
    alone = check("ldconfig || true", src=src)
    assert_hermetic(alone)
    assert library in alone["expected"]
    assert check(f"ldconfig || cat {library} || true", src=src)["debt"] == {library: "libreadline8"}


def test_libnuma_is_excused_only_while_ps_alone_wants_it(src):
    alone = check("ps aux", src=src, deps=["procps"])
    assert_hermetic(alone)
    (library,) = (path for path in alone["expected"] if "libnuma" in path)
    assert check(f"ps aux; cat {library} || true", src=src, deps=["procps"])["debt"] == {library: "libnuma1"}


def test_aclocal_does_not_stop_at_the_macros_of_undeclared_packages(src):
    (src / "configure.ac").write_text("AC_INIT([a], [1])\nAM_INIT_AUTOMAKE\n")
    script = "aclocal && grep -q AM_INIT_AUTOMAKE aclocal.m4 && test -e /usr/share/aclocal/libtool.m4"
    assert_hermetic(check(script, src=src, deps=["automake", "libtool"]))
    assert_hermetic(check(script.replace("test -e", "test ! -e"), src=src, deps=["automake"]))


def test_file_is_a_dependency_though_libtool_goes_on_without_it(src):
    assert check("file /bin/sh || true", src=src)["declare"] == ["file"]


def test_setuptools_does_not_stop_at_the_metadata_of_undeclared_modules(src):
    script = "python3 -c 'import pkg_resources as p; print(*(d.key + d.version for d in p.working_set))'"
    declared = check(script, src=src, deps=["python3-setuptools"])
    assert_hermetic(declared)
    assert "setuptools" in declared["log"]
    assert "pygments" not in declared["log"]
    surveyed = report("survey", "--", "sh", "-c", script)
    assert "pygments" in surveyed["log"]
    assert surveyed["declare"] == ["python3-pkg-resources"]
    importing = check("python3 -c 'import pygments'", src=src, deps=["python3-setuptools"])
    assert importing["declare"] == ["python3-pygments"]


def test_only_pythons_probe_for_ipv6_is_excused(src):
    def verdict(family, address):
        code = f"import socket; socket.socket(socket.{family}).bind({address})"
        return check(f'python3 -c "{code}" || true', src=src, deps=["python3"])["verdict"]

    assert verdict("AF_INET6", ("::1", 0)) == "hermetic"
    assert verdict("AF_INET6", ("::1", 8080)) == verdict("AF_INET", ("127.0.0.1", 0)) == "impure"
