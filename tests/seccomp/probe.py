"""Makes raw system calls under filters, on the kernel that it runs on. It also runs alone, inside a guest.

Input and output are JSON. Each case is a filter in hex (empty for none) and calls, made in a child of their own.
Each result lists the calls' errnos (0 for success), and then the name of the signal if one ended the child.
"""

import ctypes
import json
import mmap
import os
import resource
import signal
import struct
import sys
import tempfile
import threading
import time

from cagework_core.linux.libc import libc
from cagework_core.linux.seccomp import install_filter

GETPID_BY_INT_80 = bytes.fromhex("b814000000cd80c3")  # mov eax, 20; int 0x80; ret
# A whole 32-bit Arm executable: mov r0, #42; mov r7, #1; svc 0
ARM_EXIT_42 = (
    struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", 2, 40, 1, 0x10054, 52, 0, 0x5000000, 52, 32, 1, 0, 0, 0)
    + struct.pack("<8I", 1, 0, 0x10000, 0x10000, 96, 96, 5, 0x1000)
    + struct.pack("<3I", 0xE3A0002A, 0xE3A07001, 0xEF000000)
)


def raw(*words):
    return ctypes.get_errno() if libc.syscall(*map(ctypes.c_ulong, words)) == -1 else 0


def int_80():
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(GETPID_BY_INT_80)
    function = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    return function() - os.getpid()


def arm_32():
    descriptor, path = tempfile.mkstemp()
    with open(descriptor, "wb") as file:
        file.write(ARM_EXIT_42)
    os.chmod(path, 0o700)
    os.execv(path, [path])


def threads_left_after(*words):
    threading.Thread(target=raw, args=words, daemon=True).start()
    while len(os.listdir("/proc/self/task")) > 1:
        time.sleep(0.01)
    return 0


def catching_sigsys(*words):
    caught = []
    signal.signal(signal.SIGSYS, lambda number, _: caught.append(number))
    raw(*words)
    time.sleep(0)
    return len(caught)


def no_new_privs():
    return libc.prctl(39, 0, 0, 0, 0)


def run_case(program, calls):
    results = memoryview(mmap.mmap(-1, 4 * len(calls))).cast("i")
    for index in range(len(calls)):
        results[index] = -1
    if not (child := os.fork()):
        try:
            if program:
                install_filter(bytes.fromhex(program))
            for index, (first, *rest) in enumerate(calls):
                results[index] = globals()[first](*rest) if isinstance(first, str) else raw(first, *rest)
            os._exit(0)
        finally:
            os._exit(99)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    ending = [signal.Signals(-code).name if code < 0 else f"exit {code}"] if code else []
    return [result for result in results if result != -1] + ending


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps([run_case(*case) for case in json.load(sys.stdin)]))
