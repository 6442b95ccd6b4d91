import os
import random
import stat
import subprocess
import sys

import pytest

from cagework_core.errors import BadInput
from cagework_core.rootfs import RootFS
from tests.closure.roots import fill

# What the kernel makes of each path, in a chroot and on a real overlay.
ORACLE = """
import os, sys
proc = os.open("/proc/self/fd", os.O_RDONLY)
os.chroot(sys.argv[1]); os.chdir("/")
for path in sys.argv[2:]:
    try:
        print(os.readlink(str(os.open(path, os.O_PATH)), dir_fd=proc),
              *(sorted(os.listdir(path)) if os.path.isdir(path) else [open(path).read()]))
    except OSError as error:
        print("loop" if error.errno == 40 else "missing")
"""


def view(tmp_path, root, *layers):
    (tmp_path / "root").mkdir()
    placed = [(bytes(fill(tmp_path / str(rank), files)), place) for rank, (files, place) in enumerate(layers)]
    return RootFS(bytes(fill(tmp_path / "root", root)), placed)


def random_path(rng, names, most):
    return "/".join(rng.choices(names, k=rng.randint(1, most)))


def random_tree(rng, folder, links, depth=3):
    folder.mkdir()
    for name in rng.sample("abc", rng.randint(1, 3)):
        kind = rng.random()
        if kind < 0.6 and depth:
            random_tree(rng, folder / name, links, depth - 1)
        elif kind < 0.85 and links:
            (folder / name).symlink_to(rng.choice(["", "/"]) + random_path(rng, ["a", "b", "c", ".."], 2))
        else:
            (folder / name).write_text(str(folder))
    return bytes(folder)


def describe(fs, path):
    try:
        found = fs.resolve(path.encode())
    except BadInput:
        return "loop"
    if not found.mode:
        return "missing"
    return b" ".join(
        [found.real, *(fs.listdir(found.real) if stat.S_ISDIR(found.mode) else [fs.read(found.real)])]
    ).decode()


@pytest.mark.parametrize("seed", range(16))
def test_random_views_agree_with_the_kernel(tmp_path, seed):
    rng = random.Random(seed)
    layers = [random_tree(rng, tmp_path / str(rank), links=True) for rank in range(seed % 4)]
    root = random_tree(rng, tmp_path / "root", links=not layers)  # Its links would outrank the layers' directories.
    paths = [random_path(rng, ["a", "b", "c", "a", "b", "c", ".."], 4) for _ in range(300)]
    mount = (
        f"mount -t overlay overlay -o lowerdir={b':'.join([*layers, root]).decode()} {tmp_path}/root" if layers else ":"
    )
    command = ["unshare", "-m", "sh", "-ec", f'{mount}; exec "$@"', "-", sys.executable, "-Sc", ORACLE, root, *paths]
    fs = RootFS(root, [(layer, b"/") for layer in layers])
    assert [describe(fs, path) for path in paths] == subprocess.check_output(command, text=True).splitlines()


def test_each_link_crossed_is_given_also_the_second_time(tmp_path):
    fs = view(tmp_path, {"bin": "usr/bin", "usr/bin/sh": "/etc/sh", "etc/sh": "../bin/dash", "usr/bin/dash": b""})
    for _ in range(2):
        assert fs.resolve(b"/bin/sh")[:2] == (b"/usr/bin/dash", (b"/bin", b"/usr/bin/sh", b"/etc/sh", b"/bin"))
    assert fs.resolve(b"/bin/sh", follow=False)[:2] == (b"/usr/bin/sh", (b"/bin",))


def test_a_missing_path_is_resolved_as_far_as_it_exists(tmp_path):
    fs = view(tmp_path, {"lib": "usr/lib", "usr/lib/a": b"", "out": "/etc"})
    assert fs.resolve(b"/lib/no//such") == (b"/usr/lib/no/such", (b"/lib",), 0, fs.root + b"/usr/lib/no/such")
    assert fs.listdir(b"/lib/no") == fs.listdir(b"/lib/a") == []
    for path in (b"/out/passwd", b"/no/../out/passwd", b"/no/" + b"../" * 30 + b"etc/passwd"):
        assert not os.path.exists(fs.resolve(path).host)


def test_a_layers_directory_lands_where_the_roots_link_leads(tmp_path):
    fs = view(tmp_path, {"lib": "usr/lib", "usr/lib/a": b"root", "usr/lib/b": b""}, ({"lib/a": b"layer"}, b"/"))
    assert fs.resolve(b"/lib/a")[:2] == (b"/usr/lib/a", (b"/lib",))
    assert (fs.read(b"/usr/lib/a"), fs.listdir(b"/lib")) == (b"layer", [b"a", b"b"])
    assert fs.placements == [(bytes(tmp_path / "0"), b"/"), (bytes(tmp_path / "0/lib"), b"/usr/lib")]


def test_a_layer_can_be_placed_where_the_root_has_nothing(tmp_path):
    fs = view(tmp_path, {"etc/a": b""}, ({"zig": b"top"}, b"/opt/zig/bin"), ({"zig/bin/zig": b"", "b": b""}, b"/opt"))
    assert (fs.listdir(b"/"), fs.listdir(b"/opt"), fs.read(b"/opt/zig/bin/zig")) == (
        [b"etc", b"opt"],
        [b"b", b"zig"],
        b"top",
    )


def test_a_made_up_directory_is_a_directory(tmp_path):
    fs = view(tmp_path, {"opt": b"a file"}, ({"zig": b""}, b"/opt/zig/bin"))
    assert stat.S_ISDIR(fs.resolve(b"/opt/zig").mode)
    assert fs.listdir(b"/opt") == [b"zig"]


def test_a_thousand_layers_cost_a_lookup_no_more_calls(tmp_path, monkeypatch):
    fs = view(tmp_path, {}, *(({f"bin/{number}": b""}, b"/") for number in range(1000)))
    assert len(fs.listdir(b"/bin")) == 1000
    calls, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: calls.append(path) or lstat(path))
    assert fs.resolve(b"/bin/999").host == bytes(tmp_path / "999/bin/999")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("path", "message"),
    [(b"/no", "no such file"), (b"/", "not a regular"), (b"/a\0", "NUL"), (b"/a", "limit of 2 bytes")],
)
def test_read_explains_itself(tmp_path, path, message):
    with pytest.raises(BadInput, match=message):
        view(tmp_path, {"a": b"abc"}).read(path, limit=2)
