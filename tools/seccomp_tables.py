"""Writes the compiler's tables. Run it as root on x86_64: python -m tools.seccomp_tables

Numbers come from the `system-calls` package, and from the headers for the calls that Linux has since removed.
Constants come from each architecture's headers. Argument widths come from the running kernel's trace events.
"""

import re
import subprocess
from pathlib import Path

import system_calls

TABLES = Path(__file__).parent.parent / "cage_svc" / "seccomp"

# Both targets are little-endian LP64, so the host's compiler can evaluate either one's headers.
_CROSS = ["-U__x86_64__", "-D__aarch64__", "-nostdinc", "-I/usr/aarch64-linux-gnu/include", "-iwithprefix", "include"]
_FLAGS = {"x86_64": [], "aarch64": _CROSS}
_PACKAGE_NAMES = {"x86_64": "x86_64", "aarch64": "arm64"}

# The kernel's and libc's headers clash, so each set is compiled apart. The first to define a name wins.
_CONSTANTS = {
    "linux/fcntl.h linux/mman.h linux/sched.h linux/prctl.h linux/futex.h linux/seccomp.h linux/ptrace.h "
    "linux/resource.h linux/memfd.h linux/random.h linux/time.h asm/signal.h": (
        r"(O|F|AT|PROT|MAP|MADV|MREMAP|CLONE|PR|PTRACE|RLIMIT|MFD|GRND|CLOCK|SCHED)_\w+|FD_CLOEXEC|SIG(?!STKSZ|RT)[A-Z12]+"
        r"|FUTEX_(WAIT|WAKE|CMP|REQUEUE|LOCK|UNLOCK|TRYLOCK|PRIVATE|CLOCK)\w*|SECCOMP_(SET|GET|FILTER|MODE)_\w+"
    ),
    "asm/termios.h linux/fs.h linux/fiemap.h linux/sockios.h linux/serial.h linux/kd.h": (
        r"(TIOC|TC[GSFX]|FIO|FICLONE|FIDEDUPE|SIOCGIF|KD[GS]KB)[A-Z0-9]*|FS_IOC(32)?_\w+"
    ),
    "sys/socket.h netinet/in.h netinet/tcp.h linux/netlink.h sys/stat.h sys/personality.h": (
        r"(AF|SOCK|SOL|SO|MSG|IPPROTO|NETLINK)_\w+|TCP_(NODELAY|CORK|KEEP\w+|FASTOPEN\w*|ULP|INFO)|S_I[FSRWX]\w+"
    ),
}
# These are enumerators with no macro, or private to the kernel. They are the same on every architecture.
_UNEXPORTED = {
    "SOCK_TYPE_MASK": 0xF,
    "PER_LINUX": 0,
    "PER_LINUX32": 8,
    "UNAME26": 0x20000,
    "ADDR_NO_RANDOMIZE": 0x40000,
}

_TYPE_WIDTHS = {
    16: "umode_t",
    32: "int,unsigned,unsigned int,u32,__u32,__s32,pid_t,uid_t,gid_t,qid_t,clockid_t,mqd_t,timer_t,key_t,"
    "key_serial_t,rwf_t,enum landlock_rule_type",
    64: "long,unsigned long,size_t,off_t,loff_t,__u64,u64,aio_context_t,cap_user_header_t,cap_user_data_t",
}
_WIDTH_OF = {name: width for width, names in _TYPE_WIDTHS.items() for name in names.split(",")}
# Declared long, but the kernel drops the high word before it looks. So it does with every descriptor and pid.
_NARROWED = {("clone", 0), ("fcntl", 2), ("mbind", 2), ("kcmp", 3), ("kcmp", 4)}
_EVENT_NAMES = {
    "newstat": "stat",
    "newlstat": "lstat",
    "newfstat": "fstat",
    "newuname": "uname",
    "sendfile64": "sendfile",
    "umount": "umount2",
}


def _gcc(arch: str, source: str, *options: str) -> str:
    command = ["gcc", "-D_GNU_SOURCE", "-w", *_FLAGS[arch], *options, "-xc", "-", "-o", "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def _evaluate(arch: str, headers: str, pattern: str) -> dict[str, int]:
    source = "".join(f"#include <{header}>\n" for header in headers.split())
    macros = re.findall(r"^#define (\w+) \S", _gcc(arch, source, "-E", "-dM"), re.MULTILINE)
    names = [name for name in macros if re.fullmatch(pattern, name)]
    values = ", ".join(f"(long)({name})" for name in names)
    listing = _gcc(arch, f"{source}long values[] = {{{values}}};", "-S")
    return dict(zip(names, map(int, re.findall(r"\.quad\s+(-?\d+)", listing)), strict=True))


def numbers(arch: str) -> dict[str, int]:
    macros = _evaluate(arch, "asm/unistd.h", r"__NR_(?!syscalls|arch_specific)\w+")
    current: dict[str, int] = system_calls.syscalls().load_arch_table(_PACKAGE_NAMES[arch])
    return {name.removeprefix("__NR_"): number for name, number in macros.items()} | current


def constants(arch: str) -> dict[str, int]:
    found = dict(_UNEXPORTED)
    for headers, pattern in _CONSTANTS.items():
        found = _evaluate(arch, headers, pattern) | found
    return found


def widths() -> dict[str, tuple[int, ...]]:
    """For each call that the running kernel has, how many bits it reads of each argument."""
    script = "mount -t tracefs none /mnt && cat /mnt/events/syscalls/sys_enter_*/format"
    events = subprocess.check_output(["unshare", "--mount", "sh", "-c", script], text=True)
    found = {}
    for event in events.split("name: sys_enter_")[1:]:
        name = event.split()[0]
        fields = re.findall(r"field:(?:const )?(?!__data_loc)(.*) (\w+);", event.partition("__syscall_nr;")[2])
        found[_EVENT_NAMES.get(name, name)] = tuple(
            32 if (name, index) in _NARROWED else _width(*field) for index, field in enumerate(fields)
        )
    return found


def _width(kind: str, parameter: str) -> int:
    if "*" in kind:
        return 64
    return 32 if parameter in ("fd", "pid") else _WIDTH_OF[kind]


def _write(name: str, columns: dict[str, dict[str, int] | dict[str, str]]) -> None:
    keys = sorted(columns["x86_64"].keys() | columns["aarch64"].keys())
    rows = [[key, *(str(column.get(key, "-")) for column in columns.values())] for key in keys]
    heading = f"# Generated by tools/seccomp_tables.py. Columns: name, {', '.join(columns)}.\n"
    (TABLES / name).write_text(heading + "".join("\t".join(row) + "\n" for row in rows))


def main() -> None:
    bits = {name: ",".join(map(str, each)) or "0" for name, each in widths().items()}
    _write("syscalls.tsv", {**{arch: numbers(arch) for arch in _FLAGS}, "argument widths": bits})
    _write("constants.tsv", {arch: constants(arch) for arch in _FLAGS})


if __name__ == "__main__":
    main()
