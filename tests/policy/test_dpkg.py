import os
import subprocess

import pytest

from cagework_core.values.derivation import AttributeRequest
from cagework_core.values.evidence import Denial
from policy_svc import api
from tests.policy.roots import attribute, build, debian, derive, install, make, readable, refusal


@pytest.fixture
def root(tmp_path):
    return debian(tmp_path / "root")


def test_a_package_brings_what_it_depends_on_and_no_more(root):
    install(root, "a", "usr/bin/a", depends="b (>= 1)", pre_depends="c", recommends="d")
    for name in "bcd":
        install(root, name, f"usr/bin/{name}", depends="a" if name == "b" else "dpkg")
    assert readable(derive(root, "a")) == {"/usr/bin/a", "/usr/bin/b", "/usr/bin/c"}


def test_a_symlink_does_not_grant_its_target_nor_a_directory_its_contents(root):
    install(root, "lib", "usr/lib/libz.so.1", "usr/share/other")
    install(root, "dev", "usr/lib/libz.so -> libz.so.1", "usr/all -> share", "usr/share/", "usr/lib/libz.a")
    assert readable(derive(root, "dev")) == {"/usr/lib/libz.a"}


def test_paths_are_led_through_usr_merge(root):
    install(root, "a", "bin/a")
    assert readable(derive(root, "a")) == {"/usr/bin/a"}
    assert attribute(build(root), "/usr/bin/a").provider == "a"


def test_an_alternative_falls_on_what_is_there_anyway(root):
    install(root, "a", depends="absent | first | second")
    install(root, "first", "usr/bin/first")
    install(root, "second", "usr/bin/second")
    install(root, "late", depends="second")
    assert readable(derive(root, "a")) == {"/usr/bin/first"}
    assert readable(derive(root, "a", "late")) == {"/usr/bin/second"}


def test_a_version_decides_between_alternatives(root):
    install(root, "a", depends="old (>= 2) | new")
    install(root, "old", "usr/bin/old", version="2~rc1")
    install(root, "new", "usr/bin/new")
    assert readable(derive(root, "a")) == {"/usr/bin/new"}


def test_a_virtual_package_is_the_one_that_the_alternatives_system_runs(root):
    install(root, "a", depends="awk")
    install(root, "gawk", "usr/bin/gawk", provides="awk")
    install(root, "mawk", "usr/bin/mawk", provides="awk")
    make(root, "etc/alternatives/awk -> /usr/bin/mawk")
    assert readable(derive(root, "a")) == readable(derive(root, "awk")) == {"/usr/bin/mawk"}


def test_multiarch(root):
    for arch in ("amd64", "i386"):
        install(root, "libc", f"usr/lib/{arch}/libc.so", arch=arch, multi_arch="same")
        install(root, "libz", f"usr/lib/{arch}/libz.so", arch=arch, multi_arch="same", depends="libc, tool, py:any")
    install(root, "tool", "usr/bin/tool", multi_arch="foreign")
    install(root, "py", "usr/bin/py", multi_arch="allowed")
    for name, arch in (("libz", "amd64"), ("libz:amd64", "amd64"), ("libz:i386", "i386")):
        libraries = {f"/usr/lib/{arch}/libc.so", f"/usr/lib/{arch}/libz.so"}
        assert readable(derive(root, name)) == libraries | {"/usr/bin/tool", "/usr/bin/py"}
    assert attribute(build(root), "/usr/lib/i386/libz.so").provider == "libz:i386"


def test_a_diverted_file_is_granted_where_it_lies(root):
    install(root, "first", listed=["usr/bin/tool", "usr/bin/local"])
    install(root, "second", "usr/bin/tool")
    make(root, "usr/bin/tool.real", "usr/bin/local", "usr/bin/local.distrib")
    diversions = "/usr/bin/tool\n/usr/bin/tool.real\nsecond\n/usr/bin/local\n/usr/bin/local.distrib\n:\n"
    (root / "var/lib/dpkg/diversions").write_text(diversions)
    assert readable(derive(root, "first")) == {"/usr/bin/tool.real", "/usr/bin/local.distrib"}
    assert readable(derive(root, "second")) == {"/usr/bin/tool"}
    owners = [attribute(build(root), f"/usr/bin/{name}").provider for name in ("tool", "tool.real", "local")]
    assert owners == ["second", "first", ""]


def test_byte_code_belongs_to_the_owner_of_its_source(root):
    install(root, "a", "usr/lib/py/a.py")
    install(root, "b", "usr/lib/py/a.b.py")
    compiled = [f"/usr/lib/py/__pycache__/{name}.pyc" for name in ("a.py311", "a.py311.opt-1", "a.b.py311")]
    make(root, *compiled)
    assert readable(derive(root, "a")) == {"/usr/lib/py/a.py", *compiled[:2]}
    assert [attribute(build(root), path).provider for path in compiled] == ["a", "a", "b"]


def test_the_bases(root):
    install(root, "sh", "usr/bin/sh", essential="yes", depends="libc")
    install(root, "libc", "usr/lib/libc")
    install(root, "make", "usr/bin/make")
    assert (
        readable(derive(root, base="")) == readable(derive(root, base="essential")) == {"/usr/bin/sh", "/usr/lib/libc"}
    )
    assert "apt-get install build-essential" in refusal(root, base="build-essential")
    install(root, "build-essential", depends="make")
    assert "/usr/bin/make" in readable(derive(root, base="build-essential"))
    assert 'Did you mean "essential"?' in refusal(root, base="esential")


def test_nothing_is_derived_in_the_directories_that_the_cage_replaces(root):
    install(root, "a", "root/.profile", "var/tmp/a", "dev/a", "src/a", "etc/host.conf", "usr/bin/a")
    assert readable(derive(root, "a")) == {"/usr/bin/a"}


def test_what_is_not_installed_is_an_error_with_the_command(root):
    install(root, "removed", status="deinstall ok config-files")
    install(root, "broken", depends="gone")
    install(root, "unlisted")
    (root / "var/lib/dpkg/info/unlisted.list").unlink()
    assert refusal(root, "removed", "other").endswith("apt-get install removed other")
    assert "broken needs gone" in refusal(root, "broken")
    assert "no list of its files" in refusal(root, "unlisted")


def test_only_reading_a_file_is_declarable(root):
    install(root, "a", "usr/share/a/file")
    assert attribute(build(root), "/usr/share/a/file", "fs.execute").provider == "a"
    assert attribute(build(root), "/usr/share/a/file", "fs.write_file").provider == ""
    assert attribute(build(root), "/usr/share/a", "fs.make_reg").provider == ""
    assert attribute(build(root), "/usr/share/a", "fs.read_dir").provider == ""


def test_a_database_outside_the_root_is_not_read(tmp_path):
    root = make(tmp_path / "root", "var/lib/dpkg -> /var/lib/dpkg/../../../../var/lib/elsewhere")
    assert "symbolic links" in refusal(root, "dpkg")
    root = make(tmp_path / "other", f"var -> {debian(tmp_path / 'outside')}/var")
    assert "no dpkg or apk database" in refusal(root, "dpkg")


def test_owners_on_this_host_agree_with_dpkg():
    packages = ["coreutils", "libc6-dev", "make", "libreadline-dev", "perl-base"]
    for package in packages:
        listed = subprocess.run(["dpkg", "-L", package], capture_output=True, check=True).stdout.splitlines()
        files = [os.path.realpath(path) for path in listed if os.path.isfile(path) and not os.path.islink(path)]
        found = api.attribute(AttributeRequest(build(), tuple(Denial(path, ("fs.read_file",)) for path in files)))
        assert {entry.provider for entry in found.entries} == {package}
