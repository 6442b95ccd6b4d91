import os

import pytest

from cagework_core.values.build import Layer
from tests.policy.roots import attribute, build, debian, derive, install, make, readable, refusal


@pytest.fixture
def root(tmp_path):
    return make(debian(tmp_path / "root"), "usr/bin/other", "usr/secret/key")


@pytest.fixture
def store(tmp_path):
    make(tmp_path / "store/1a2b3c-zlib", "usr/include/zlib.h")
    make(tmp_path / "store/make", "bin/make")
    make(tmp_path / "store/db-utils", "usr/bin/db")
    return tmp_path / "store"


def test_a_tree_is_granted_file_by_file(root, tmp_path):
    tree = make(tmp_path / "t", "usr/bin/tool", "usr/bin/link -> other", "usr/secret/", "usr/up -> /usr/secret")
    os.mkfifo(tree / "usr/bin/fifo")
    assert readable(derive(root, tree)) == {"/usr/bin/tool"}


def test_a_directory_in_the_place_of_the_roots_symlink_lands_at_its_target(root, tmp_path):
    tree = make(tmp_path / "t", "bin/tool")
    job = derive(root, tree)
    assert readable(job) == {"/usr/bin/tool"}
    assert job.view.kept_links == (b"/bin",)
    assert job.view.layers == (Layer(bytes(tree), b"/"), Layer(bytes(tree / "bin"), b"/usr/bin"))


def test_a_trees_symlink_cannot_steer_a_packages_paths(root, tmp_path):
    install(root, "a", "usr/share/a/key")
    job = derive(root, "a", make(tmp_path / "t", "usr/share/a -> /usr/secret"))
    assert readable(job) == set()
    assert "both ship /usr/share/a/key" in job.notes[0]


def test_two_trees_that_ship_one_path_are_reported(root, tmp_path):
    first = make(tmp_path / "first", "bin/tool", "usr/lib64 -> lib")
    second = make(tmp_path / "second", "usr/bin/tool", "usr/lib64 -> lib")
    assert derive(root, first, second).notes == (
        f"{first} and {second} both ship /usr/bin/tool: the build sees the first one's",
    )
    assert derive(root, first, first).notes == ()


def test_what_a_tree_has_in_the_cages_own_directories_is_left_out_and_reported(root, tmp_path):
    make(root, "run/", "var/run -> /run")
    job = derive(root, make(tmp_path / "t", "src/a", "var/run/b", "usr/c"))
    assert readable(job) == {"/usr/c"}
    assert "and 1 more where the cage has its own" in job.notes[0]
    assert [layer.target for layer in job.view.layers] == [b"/"]


def test_a_tree_that_is_not_there_is_an_error(root, tmp_path):
    assert "is not a directory" in refusal(root, tmp_path / "missing")
    assert "cannot be a dependency" in refusal(root, "/")
    assert "empty" in refusal(root, "")


def test_store_entries_go_by_name_with_or_without_a_hash(root, store):
    assert readable(derive(root, "zlib", "make", store=store)) == {"/usr/include/zlib.h", "/usr/bin/make"}
    assert readable(derive(root, "1a2b3c-zlib", "db-utils", store=store)) == {"/usr/include/zlib.h", "/usr/bin/db"}
    assert "utils: not in the store" in refusal(root, "utils", store=store)


def test_with_a_store_a_package_cannot_be_declared(root, store):
    install(root, "gcc", "usr/bin/gcc")
    assert "gcc: not in the store" in refusal(root, "gcc", store=store)
    found = attribute(build(root, store=store), "/usr/bin/gcc")
    assert found.provider == "" and "package gcc" in found.hint


def test_two_entries_for_one_name_are_both_named(root, store):
    make(store / "ffee00-zlib", "usr/include/zconf.h")
    assert "1a2b3c-zlib, ffee00-zlib" in refusal(root, "zlib", store=store)
    assert attribute(build(root, store=store), "/usr/include/zconf.h").provider == "ffee00-zlib"


def test_the_store_provides_what_the_root_was_asked_for(root, store):
    make(
        root,
        "usr/bin/make",
        "usr/bin/x86-ar",
        "usr/bin/ar -> x86-ar",
        "usr/lib/libz.so.1.1",
        "usr/lib/libz.so.1 -> libz.so.1.1",
    )
    make(store / "binutils", "usr/bin/ar")
    make(store / "1a2b3c-zlib", "usr/lib/libz.so.1.3", "usr/lib/libz.so.1 -> libz.so.1.3")
    providers = {"/usr/bin/make": "make", "/usr/bin/x86-ar": "binutils", "/usr/lib/libz.so.1.1": "zlib"}
    assert {path: attribute(build(root, store=store), path).provider for path in providers} == providers
    assert attribute(build(root, "zlib", store=store), "/usr/lib/libz.so.1.1").provider == ""


def test_a_missing_store_is_an_error(root, tmp_path):
    assert "cannot read the store" in refusal(root, store=tmp_path / "missing")


def test_a_survey_can_be_offered_the_whole_store_with_nothing_more_granted(root, store):
    job = derive(root, "make", store=store, whole_store=True)
    tops = [os.path.basename(layer.source) for layer in job.view.layers if layer.target == b"/"]
    assert (tops, readable(job)) == ([b"make", b"1a2b3c-zlib", b"db-utils"], {"/usr/bin/make"})
    assert derive(root, whole_store=True) == derive(root)
