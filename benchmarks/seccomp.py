"""The seccomp compiler beside libseccomp's two modes: length, worst path, compile time and time per call.

Docker's profile is in no Debian package. To include it, set CAGEWORK_DOCKER_SECCOMP to a copy of its default.json.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.measure import Figure, compare, timed
from cage_svc.seccomp import bpf
from cage_svc.seccomp.arch import ARCHES, Arch, native
from cage_svc.seccomp.compiler import compile_policy
from cagework_core.errors import BadInput
from cagework_core.linux.seccomp import install_filter
from cagework_core.values.policy import Policy
from tests.seccomp import generate, libseccomp
from tests.seccomp.helpers import PODMAN, oci, policy

MODES = {"libseccomp": libseccomp.LINEAR, "libseccomp's tree": libseccomp.TREE}
RANDOM_PROFILES = 400

TIMER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    long number = atol(argv[1]), argument = atol(argv[2]), calls = 300000;
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (long call = 0; call < calls; call++)
        syscall(number, argument);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    printf("%g", (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9) / calls);
}
"""
CALLS = {"cached": ("getppid", 0), "checked": ("personality", 0xFFFFFFFF), "refused": ("acct", 1)}


def run() -> Iterator[Figure]:
    profiles = {"Podman": PODMAN.read_text()}
    if docker := os.environ.get("CAGEWORK_DOCKER_SECCOMP"):
        profiles["Docker"] = Path(docker).read_text()
    else:
        print("seccomp: CAGEWORK_DOCKER_SECCOMP is not set, so Docker's profile is left out", file=sys.stderr)
    for name, text in profiles.items():
        for arch in ARCHES.values():
            yield from _sizes(f"{name} on {arch.name}", text, arch)
        ours, theirs = partial(compile_policy, oci(text)), partial(_theirs, text, native(), libseccomp.LINEAR)
        yield compare(f"{name}: compile", ours, "libseccomp", theirs, at_most=10)
    yield from _per_call(profiles["Podman"])
    yield from _random_profiles()
    for name, hostile in _hostile().items():
        yield Figure(f"compile or refuse {name}", [timed(partial(_attempt, hostile))], at_most=10)


def _theirs(text: str, arch: Arch, mode: int) -> bytes:
    return libseccomp.compile_oci(json.loads(text), arch, mode)


def _measures(raw: bytes) -> tuple[int, int]:
    program = bpf.decode(raw)
    return len(program), bpf.worst_path(program)


def _sizes(name: str, text: str, arch: Arch) -> Iterator[Figure]:
    ours = _measures(compile_policy(oci(text), arch))
    yield Figure(f"{name}: length", ours[:1], "instructions", at_most=75)
    for peer, mode in MODES.items():
        theirs = _measures(_theirs(text, arch, mode))
        for what, our, their in zip(("length", "worst path"), ours, theirs, strict=True):
            yield Figure(f"{name}: {what}", [our], "instructions", peer, [their], at_most=1)


def _random_profiles() -> Iterator[Figure]:
    pairs = []
    for seed in range(RANDOM_PROFILES):
        arch = list(ARCHES.values())[seed % 2]
        text = json.dumps(generate.oci_profile(Random(seed), arch))
        pairs.append((_measures(compile_policy(oci(text), arch)), _measures(_theirs(text, arch, libseccomp.TREE))))
    for index, what in enumerate(("length", "worst path")):
        _, our, their = max((ours[index] / theirs[index], ours[index], theirs[index]) for ours, theirs in pairs)
        name = f"worst of {RANDOM_PROFILES} random profiles: {what}"
        yield Figure(name, [our], "instructions", "libseccomp's tree", [their], at_most=1)


def _per_call(text: str) -> Iterator[Figure]:
    arch = native()
    ours = compile_policy(oci(text))
    with tempfile.TemporaryDirectory() as folder:
        timer = Path(folder, "timer")
        subprocess.run(["gcc", "-O2", "-xc", "-", "-o", timer], input=TIMER, text=True, check=True)
        for kind, (syscall, argument) in CALLS.items():
            command = [str(timer), str(arch.numbers[syscall]), str(argument)]
            for peer, mode in MODES.items():
                programs = ours, _theirs(text, arch, mode)
                rounds = [[_seconds(command, program) for program in programs] for _ in range(11)]
                our, their = zip(*rounds, strict=True)
                yield Figure(f"Podman: a {kind} call", our, "s", peer, their)


def _seconds(command: list[str], program: bytes) -> float:
    return float(subprocess.check_output(command, preexec_fn=partial(install_filter, program), close_fds=False))


def _hostile() -> dict[str, Policy]:
    """For each stage, the input that is hardest on it."""
    random = Random(0)
    names = [name for _, name in sorted(native().names().items())]

    def masked(arg: int) -> str:
        return f"arg{arg}:64 & {random.getrandbits(64):#x} != 0"

    def ordered(arg: int) -> str:
        return f"arg{arg}:64 {random.choice('<>')} {random.getrandbits(64):#x}"

    def entry(action: str) -> dict[str, object]:
        masks = [random.getrandbits(64) & random.getrandbits(64) & random.getrandbits(64) for _ in range(2)]
        args = [{"index": arg, "op": "SCMP_CMP_MASKED_EQ", "value": mask} for arg, mask in enumerate(masks)]
        return {"names": ["read"], "action": action, "args": args}

    entries = [entry(action) for action in ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG") * 500]
    return {
        "every other call": policy(f"allow {' '.join(names[::2])}"),
        "a different depth for each call": policy(
            *(
                f"allow {name} if arg0:32 in {','.join(map(str, range(1, n % 17 * 2 + 2, 2)))}"
                for n, name in enumerate(names)
            )
        ),
        "20,000 scattered values": policy(
            f"allow lseek if arg1 in {','.join(str(random.getrandbits(64)) for _ in range(20_000))}"
        ),
        "3,300 rules of six masks": policy(
            *(f"allow mmap if {' and '.join(map(masked, range(6)))}" for _ in range(3300))
        ),
        "32 crossing rules for each of 150 calls": policy(
            *(
                f"{action} {name} if {' and '.join(map(ordered, range(4)))}"
                for name in names[:150]
                for action in ("allow", "log") * 16
            )
        ),
        "1,000 overlapping masks in JSON": oci({"defaultAction": "SCMP_ACT_KILL", "syscalls": entries}),
    }


def _attempt(hostile: Policy) -> None:
    with suppress(BadInput):
        compile_policy(hostile)
