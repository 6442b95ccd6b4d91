"""Trying what a build's view needs, and explaining what blocks it."""

import os
from pathlib import Path

from cagework.host.trials import Result, State, in_child
from cagework_core.contract import BUILDER_ID
from cagework_core.errors import CageworkError
from cagework_core.linux import mounts, namespaces, sysctl

_KINDS = ("user", "mnt", "pid", "net", "ipc", "uts")


def try_namespaces() -> Result:
    if not (failure := in_child(_make_a_view)):
        return Result("namespaces", State.OK, "made all six, and mounted tmpfs, an overlay and /proc in them")
    cause, *mend = _explain(failure)
    return Result("namespaces", State.FAIL, f"{failure}: {cause}", tuple(mend))


def _make_a_view() -> None:
    uid, gid = os.geteuid(), os.getegid()
    namespaces.unshare(namespaces.ALL)
    namespaces.write_id_maps("self", f"{BUILDER_ID} {uid} 1", f"{BUILDER_ID} {gid} 1", deny_setgroups=True)
    if failure := in_child(_mount):  # Only a child is in the new pid namespace.
        raise CageworkError(failure)


def _mount() -> None:
    mounts.make_private()
    mounts.mount(b"tmpfs", b"/dev", b"tmpfs")  # Every host has that directory, and the trial needs nothing in it.
    os.chdir("/dev")
    for name in ("upper", "lower", "view", "proc"):
        os.mkdir(name)
    mounts.mount(b"overlay", b"view", b"overlay", 0, b"lowerdir=upper:lower")
    mounts.mount_proc(b"proc")


def _explain(failure: str) -> tuple[str, ...]:
    """The likeliest cause, then its mend."""
    for limit in (f"user.max_{kind}_namespaces" for kind in _KINDS):
        if sysctl.read(limit) == "0":
            return f"{limit} is 0", *_set(limit, 16384)
    if failure.startswith("mount proc"):
        return (
            "parts of /proc are masked, as in a container, and a new one would unmask them",
            "docker run --security-opt systempaths=unconfined ...",
            "podman run --security-opt unmask=ALL ...",
        )
    if failure == "mount overlay: No such device":
        return "the kernel's overlay file system is not loaded", "sudo modprobe overlay"
    if os.geteuid() != 0 and sysctl.read(sysctl.DEBIAN_PERMITS) == "0":
        return f"{sysctl.DEBIAN_PERMITS} is 0, which keeps user namespaces for root", *_set(sysctl.DEBIAN_PERMITS, 1)
    if os.geteuid() != 0 and sysctl.read(sysctl.APPARMOR_RESTRICTS) == "1":
        return (
            "Ubuntu's AppArmor rule gives an ordinary user's namespaces no capabilities",
            "# Run cagework as root, whose builds run as `nobody`. Or lift the rule, for every program:",
            *_set(sysctl.APPARMOR_RESTRICTS, 0),
        )
    if "\nSeccomp:\t2\n" in Path("/proc/self/status").read_text(errors="replace"):
        return (
            "a seccomp filter refuses it, as a container's default profile or a unit's RestrictNamespaces= does",
            "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined ...",
        )
    if failure.endswith("No space left on device"):
        return "the account has used up its namespaces, or they nest too deep", "sysctl -a --pattern '^user.max_'"
    if failure == "unshare: Invalid argument":
        return "the kernel lacks one of them", "# Boot a kernel built with CONFIG_USER_NS, PID_NS, NET_NS and IPC_NS."
    return (
        "no setting explains it. A chroot, a Landlock cage or a security module can be the cause",
        "# Run cagework outside any chroot or cage. A security module logs its refusals:",
        "sudo dmesg | grep -i denied",
    )


def _set(name: str, value: int) -> tuple[str, ...]:
    return f"echo '{name} = {value}' | sudo tee -a /etc/sysctl.d/60-cagework.conf", "sudo sysctl --system"
