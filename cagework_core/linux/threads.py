"""The other threads of this process. The kernel has no call that takes their capabilities away."""

import contextlib
import ctypes
import mmap
import os
import signal
import struct
import threading
import time
from typing import NamedTuple

from cagework_core.errors import CageworkError, Unsupported
from cagework_core.linux.capabilities import VERSION_3
from cagework_core.linux.libc import MACHINE, NUMBERS, checked, libc, syscall

_SA_RESTART, _SA_ONSTACK = 0x10000000, 0x08000000
_SIGACTION = struct.Struct("P128xi12x")
_PATIENCE = 10.0


class Thread(NamedTuple):
    id: int
    capabilities: int
    blocked_signals: int
    filters: int


def list_threads() -> list[Thread]:
    found = []
    for name in os.listdir("/proc/self/task"):
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/self/task/{name}/status", "rb") as f,
        ):
            status = dict(line.rstrip(b"\n").split(b":\t", 1) for line in f if b":\t" in line)
            if not status[b"State"].startswith((b"Z", b"X")):
                masks = int(status[b"CapPrm"], 16), int(status[b"SigBlk"], 16)
                found.append(Thread(int(name), *masks, int(status[b"Seccomp_filters"])))
    return found


class CapabilityDrop:
    """Has each other thread empty its own sets, in a signal handler. Making one changes nothing.

    The handler is a few instructions that call capset. One written in Python would need the interpreter's lock, and
    could interrupt a thread that holds it.
    """

    def __init__(self) -> None:
        self._signal = _free_signal()
        self._header = ctypes.create_string_buffer(VERSION_3)
        self._nothing = ctypes.create_string_buffer(24)
        self._page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        self._page.write(_call_capset(ctypes.addressof(self._header), ctypes.addressof(self._nothing)))
        self._handler = ctypes.addressof(ctypes.c_char.from_buffer(self._page))
        if libc.mprotect(ctypes.c_void_p(self._handler), ctypes.c_size_t(1), mmap.PROT_READ | mmap.PROT_EXEC):
            raise Unsupported("other threads hold capabilities, and this process may not map the code that drops them")

    def run(self) -> None:
        """Returns when no other thread holds any, those that were started meanwhile included."""
        _kept.append(self)
        action = _SIGACTION.pack(self._handler, _SA_RESTART | _SA_ONSTACK)
        checked(libc.sigaction(self._signal, action, None), "sigaction")
        deadline, clean_passes = time.monotonic() + _PATIENCE, 0
        while clean_passes < 2:  # A thread can start another and end between the listing and the reading.
            holders = _holders()
            clean_passes = 0 if holders else clean_passes + 1
            for thread in holders:
                if time.monotonic() > deadline:
                    raise CageworkError(f"thread {thread.id} did not drop its capabilities")
                with contextlib.suppress(ProcessLookupError, BlockingIOError):
                    syscall("tgkill", os.getpid(), thread.id, self._signal)
            time.sleep(0.001)
        signal_ignored = _SIGACTION.pack(signal.SIG_IGN, 0)  # Which also discards those that are still pending.
        for disposition in (signal_ignored, _SIGACTION.pack(signal.SIG_DFL, 0)):
            checked(libc.sigaction(self._signal, disposition, None), "sigaction")


_kept: list[CapabilityDrop] = []  # A thread may still be on its way out of the handler.


def _holders() -> list[Thread]:
    return [thread for thread in list_threads() if thread.capabilities and thread.id != threading.get_native_id()]


def _free_signal() -> int:
    for _ in range(50):  # A thread blocks every signal for a moment while it starts, or starts another.
        blocked = [thread.blocked_signals for thread in _holders()]
        for number in range(signal.SIGRTMAX, signal.SIGRTMIN - 1, -1):
            if signal.getsignal(number) == signal.SIG_DFL and not any(mask >> number - 1 & 1 for mask in blocked):
                return number
        time.sleep(0.002)
    raise Unsupported("a thread holds capabilities and blocks all signals, so they cannot be dropped. Confine earlier")


def _call_capset(header: int, data: int) -> bytes:
    if MACHINE == "x86_64":  # movabs rdi; movabs rsi; mov eax; syscall; ret
        return struct.pack(
            "<2sQ2sQsI3s", b"\x48\xbf", header, b"\x48\xbe", data, b"\xb8", NUMBERS["capset"], b"\x0f\x05\xc3"
        )
    # ldr x0; ldr x1; mov x8; svc 0; ret; nop; and the two addresses that it loads.
    code = (0x580000C0, 0x580000E1, 0xD2800008 | NUMBERS["capset"] << 5, 0xD4000001, 0xD65F03C0, 0xD503201F)
    return struct.pack("<6I2Q", *code, header, data)
