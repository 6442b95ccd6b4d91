"""Writes the smallest ELF files that the real loaders accept, for any machine. They hold no code."""

import json
import struct

GLIBC_LOADER = "/lib64/ld-linux-x86-64.so.2"
MUSL_LOADER = "/lib/ld-musl-x86_64.so.1"
X86_64, I386, AARCH64 = 62, 3, 183
STRING_TAGS = {"soname": 14, "rpath": 15, "runpath": 29, "filter": 0x7FFFFFFF, "auxiliary": 0x7FFFFFFD}
STRING_TAGS["audit"] = 0x6FFFFEFC
NO_DEFAULT_PATHS = (0x6FFFFFFB, 0x800)


def elf(*needed, interpreter="", machine=X86_64, bits=64, order="<", tags=(), dlopen=None, **strings):
    """`strings` are entries such as runpath="/opt". `tags` are raw (tag, value) entries."""
    word = "Q" if bits == 64 else "I"
    header_size, segment_size, symbol_size = (64, 56, 24) if bits == 64 else (52, 32, 16)
    body = bytearray(header_size + 5 * segment_size)

    def append(data):
        body.extend(bytes(-len(body) % 8))
        body.extend(data)
        return len(body) - len(data), len(data)

    table, entries = bytearray(1), list(tags)
    for tag, text in [*((1, name) for name in needed), *((STRING_TAGS[key], text) for key, text in strings.items())]:
        entries.append((tag, len(table)))
        table += text.encode(errors="surrogateescape") + b"\0"
    empty_hash = append(struct.pack(order + "4I", 1, 1, 0, 0))[0]
    entries += [(4, empty_hash), (6, append(bytes(symbol_size))[0]), (11, symbol_size), (10, len(table))]
    entries += [(5, append(table)[0]), (0, 0)]
    segments = [(2, *append(b"".join(struct.pack(order + 2 * word, *entry) for entry in entries)))]
    if dlopen is not None:
        text = (dlopen if isinstance(dlopen, bytes) else json.dumps(dlopen).encode()) + b"\0"
        segments.append((4, *append(struct.pack(order + "3I", 4, len(text), 0x407C0C0A) + b"FDO\0" + text)))
    first = [(6, header_size, 5 * segment_size), (3, *append(interpreter.encode() + b"\0"))] if interpreter else []
    append(bytes(1024))
    segments = [*first, (1, 0, len(body)), *segments]

    start = b"\x7fELF" + bytes([bits // 32, 1 if order == "<" else 2, 1]) + bytes(9)
    sizes = (header_size, segment_size, len(segments), 0, 0, 0)
    start += struct.pack(f"{order}HHI3{word}I6H", 3, machine, 1, 0, header_size, 0, 0, *sizes)
    for kind, at, size in segments:
        extent, align = (at, at, at, size, size), 4096 if kind == 1 else 4
        fields = (kind, 6, *extent, align) if bits == 64 else (kind, *extent, 6, align)
        start += struct.pack(f"{order}II6{word}", *fields)
    return start + bytes(body[len(start) :])
