"""A directory's rule must grant the files that the rules it replaces did, and keep doing so when the root changes."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from policy_svc import api, contents, memory
from tests.policy.roots import attribute, build, debian, derive, install, make, readable, rules, settle


@pytest.fixture
def root(tmp_path):
    root = debian(tmp_path / "root")
    install(root, "a", "usr/share/a/1", "usr/share/a/deep/2", "usr/share/a/link -> /etc", "usr/share/a/empty/")
    install(root, "b", "usr/share/b")
    settle()
    return root


def printed(request):
    text, _ = api.policy_text(request)
    return {line[3:] for line in text.partition("\nlist /\n")[2].splitlines() if line.startswith("ro ")}


def test_a_wholly_granted_directory_takes_one_rule_and_prints_as_files(root):
    assert rules(derive(root, "a")) == {"/usr/share/a"}
    assert printed(build(root, "a")) == {"/usr/share/a/1", "/usr/share/a/deep/2"}


@pytest.mark.parametrize("stranger", ["new", "deep/new", "empty/new", "dir/new", "empty/dir/new", "other -> 1"])
@pytest.mark.parametrize("from_disk", [False, True])
def test_a_new_entry_anywhere_below_ends_it(root, stranger, from_disk):
    assert rules(derive(root, "a")) == {"/usr/share/a"}
    make(root / "usr/share/a", stranger)
    if from_disk:
        memory._slot.cache_clear()
    assert rules(derive(root, "a")) == {"/usr/share/a/1", "/usr/share/a/deep/2"}


def test_an_unchanged_root_is_not_read_again(root, monkeypatch):
    job = derive(root, "a")
    monkeypatch.delattr(contents, "_Inventory")
    assert derive(root, "a") == job
    memory._slot.cache_clear()
    assert derive(root, "a") == job


def test_a_file_that_became_a_directory_or_a_link_is_no_longer_granted(root):
    assert readable(derive(root, "b")) == {"/usr/share/b"}
    (root / "usr/share/b").unlink()
    make(root, "usr/share/b/inside")
    assert readable(derive(root, "b")) == set()


def test_a_changed_database_is_noticed(root):
    make(root, "usr/bin/new")
    settle()
    assert (readable(derive(root, "b")), attribute(build(root), "/usr/bin/new").provider) == ({"/usr/share/b"}, "")
    with open(root / "var/lib/dpkg/info/b.list", "a") as listing:
        listing.write("/bin/new\n")
    assert "/usr/bin/new" in readable(derive(root, "b"))
    assert attribute(build(root), "/usr/bin/new").provider == "b"
    install(root, "c", "usr/bin/c")
    assert (readable(derive(root, "c")), attribute(build(root), "/usr/bin/c").provider) == ({"/usr/bin/c"}, "c")


def test_a_changed_tree_store_or_root_under_them_is_noticed(root, tmp_path):
    store = make(tmp_path / "store", "t/opt/t/1", "t/opt/t/2")
    settle()
    assert rules(derive(root, "t", store=store)) == {"/opt"}
    assert attribute(build(root, store=store), "/opt/t/3").provider == ""
    make(store, "t/opt/t/3")
    assert attribute(build(root, store=store), "/opt/t/3").provider == "t"
    settle()
    assert readable(derive(root, "t", store=store)) == {"/opt/t/1", "/opt/t/2", "/opt/t/3"}
    make(root, "opt/t/secret")
    assert readable(derive(root, "t", store=store)) == {"/opt/t/1", "/opt/t/2", "/opt/t/3"}


def test_a_directory_that_cannot_be_listed_is_not_taken_for_empty(root, monkeypatch):
    scandir = os.scandir

    def refusing(path):  # Root can list anything, so permissions cannot stage this.
        if os.fsencode(path).rstrip(b"/").endswith(b"/a/empty"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert rules(derive(root, "a")) == {"/usr/share/a/1", "/usr/share/a/deep/2"}


@pytest.mark.parametrize("seed", range(25))
def test_random_roots_and_trees(tmp_path, seed):
    chance = random.Random(seed)

    def entries(count, tag):
        folders = ("/".join(chance.choices("xy", k=chance.randint(1, 4))) for _ in range(count))
        return [
            f"usr/{folder}/{tag}{n}{chance.choice(['', '', '', '/', ' -> /usr'])}" for n, folder in enumerate(folders)
        ]

    root, own, tree = debian(tmp_path / "root"), entries(25, "own"), entries(10, "tree")
    install(root, "a", *own)
    make(root, *entries(4, "stranger"))
    words = (root, "a", make(tmp_path / "tree", *tree))
    files = {f"/{entry}" for entry in own + tree if entry[-1].isdigit()}
    assert readable(derive(*words)) == printed(build(*words)) == files


def test_on_this_host_the_compact_rules_grant_the_printed_files():
    job, lines = derive(base="essential"), printed(build(base="essential"))
    assert readable(job) == lines
    assert len(rules(job)) < len(lines)


def test_many_threads_get_the_same_job(root):
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda name: derive(root, name), "ab" * 16))
    assert jobs == [derive(root, "a"), derive(root, "b")] * 16
