"""libseccomp, driven as a container runtime drives it: the oracle of the tests and the peer of the benchmark."""

import pyseccomp as seccomp

from cage_svc.seccomp import bpf
from cagework_core.linux.descriptors import open_memory_file

LINEAR, TREE = 1, 2
JGT = 0x25


def token(arch):
    return getattr(seccomp.Arch, arch.name.upper())


def knows(name, arch):
    return seccomp.resolve_syscall(token(arch), name) >= 0


def _action(name, number):
    name = name.removeprefix("SCMP_ACT_").removesuffix("_THREAD")
    return seccomp.ERRNO(1 if number is None else number) if name == "ERRNO" else getattr(seccomp, name)


def _applies(entry, arch):
    """For a container with no capabilities, on a kernel newer than any minKernel."""
    wanted, unwanted = entry.get("includes", {}), entry.get("excludes", {})
    here = arch.oci_name in wanted.get("arches", [arch.oci_name]) and arch.oci_name not in unwanted.get("arches", [])
    return here and not wanted.get("caps")


def compile_oci(profile, arch, mode):
    result = seccomp.SyscallFilter(default := _action(profile["defaultAction"], profile.get("defaultErrnoRet")))
    if not result.exist_arch(token(arch)):
        result.add_arch(token(arch))
        result.remove_arch(seccomp.Arch.NATIVE)
    result.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    result.set_attr(seccomp.Attr.CTL_OPTIMIZE, mode)
    for entry in profile["syscalls"]:
        action = _action(entry["action"], entry.get("errnoRet"))
        if action == default or not _applies(entry, arch):
            continue
        args = [
            seccomp.Arg(
                arg["index"],
                getattr(seccomp, arg["op"].removeprefix("SCMP_CMP_")),
                arg["value"],
                arg.get("valueTwo", 0),
            )
            for arg in entry.get("args") or ()
        ]
        for name in entry["names"]:
            if knows(name, arch):
                result.add_rule(action, name, *args)
    with open(open_memory_file(b"filter"), "w+b") as file:
        result.export_bpf(file)
        file.seek(0)
        return file.read()


def in_our_subset(raw):
    """The same program with each `> k` written as `>= k + 1`, or as a test that always fails."""
    program = bpf.decode(raw)
    for at, (code, jt, jf, k) in enumerate(program):
        if code == JGT:
            program[at] = bpf.Instruction(bpf.JGE if k < 0xFFFFFFFF else bpf.JSET, jt, jf, k + 1 & 0xFFFFFFFF)
    return program
