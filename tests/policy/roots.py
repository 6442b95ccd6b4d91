"""Small roots, trees and package databases, and short ways to ask the policy service about them."""

import os
import time
from pathlib import Path

import pytest

from cagework_core.errors import BadInput
from cagework_core.paths import join
from cagework_core.rootfs import RootFS
from cagework_core.values.build import Build, Document
from cagework_core.values.derivation import AttributeRequest, DeriveRequest
from cagework_core.values.evidence import Denial
from cagework_core.values.policy import Access
from policy_svc import api


def make(top, *entries) -> Path:
    """Each entry is "file", "directory/" or "link -> target"."""
    top.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        name, _, target = entry.partition(" -> ")
        path = top / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if target:
            path.symlink_to(target)
        elif name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            path.write_text(name, errors="surrogateescape")
    return top


def debian(top) -> Path:
    """A merged-usr root with an empty dpkg database."""
    make(top, "usr/bin/", "usr/lib/", "etc/", "bin -> usr/bin", "lib -> usr/lib", "var/lib/dpkg/info/")
    (top / "var/lib/dpkg/status").touch()
    install(top, "dpkg")
    return top


def install(root, name, *entries, arch="amd64", listed=(), **fields):
    """Installs a package. `listed` are paths that it records without making them."""
    make(root, *entries)
    paths = [Path("/", entry.partition(" -> ")[0]) for entry in (*entries, *listed)]
    lines = dict.fromkeys(str(path) for entry in paths for path in (*reversed(entry.parents[:-1]), entry))
    stem = f"{name}:{arch}" if fields.get("multi_arch") == "same" else name
    (root / f"var/lib/dpkg/info/{stem}.list").write_text("".join(f"{line}\n" for line in ("/.", *lines)))
    fields = {"package": name, "status": "install ok installed", "architecture": arch, "version": "1.0"} | fields
    with open(root / "var/lib/dpkg/status", "a") as status:
        status.writelines(f"{key.replace('_', '-').title()}: {value}\n" for key, value in fields.items())
        status.write("Description: a package\n Depends: nothing, since this is prose\n\n")


def settle():
    """Files younger than a tick of the file system's clock are not cached."""
    time.sleep(0.06)


def build(root=None, *deps, policy=None, **fields) -> Build:
    fields = {key: os.fsencode(value) if isinstance(value, Path) else value for key, value in fields.items()}
    if root:
        fields = {"root": os.fsencode(root), "base": "none"} | fields
    if policy is not None:
        fields["policies"] = (Document(os.fsencode(policy), "test.policy"),)
    return Build(**{"directory": b"/", "deps": tuple(map(os.fsencode, deps))} | fields)


def derive(*words, clean_room=False, whole_store=False, **fields):
    return api.derive(DeriveRequest(build(*words, **fields), clean_room, whole_store))


def rules(job, access=Access.RO) -> set[str]:
    """The paths of a job's rules, without the contract's."""
    grants = (grant for grant in job.policy.grants if grant.access == access and not grant.why.startswith("contract"))
    return {os.fsdecode(path) for grant in grants for path in grant.paths}


def readable(job) -> set[str]:
    """The regular files that those rules cover."""
    fs = RootFS(job.view.root, job.view.layers)
    found, pending = set(), list(map(os.fsencode, rules(job)))
    while pending:
        entry = fs.resolve(path := pending.pop(), follow=False)
        assert entry.mode and not entry.links, path
        if os.path.isdir(entry.host) and not os.path.islink(entry.host):
            pending += (join(path, name) for name in fs.listdir(path))
        elif not os.path.islink(entry.host):
            found.add(os.fsdecode(path))
    return found


def attribute(request, subject, blocker="fs.read_file"):
    is_path = subject.startswith("/")
    denial = Denial(os.fsencode(subject) if is_path else b"", (blocker,), peer="" if is_path else subject)
    return api.attribute(AttributeRequest(request, (denial,))).entries[0]


def refusal(*words, **fields) -> str:
    with pytest.raises(BadInput) as caught:
        derive(*words, **fields)
    assert str(caught.value).isprintable()
    return str(caught.value)
