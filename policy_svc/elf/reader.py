"""Reads a program as the kernel and the loader do: through its program headers, with no use for sections.

pyelftools supplies the structures. Its `ELFFile` is not used, because it insists on section headers, which a loader
ignores, and believes every count and size. Here each has a limit.
"""

import functools
import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from elftools.elf.enums import ENUM_DT_FLAGS_1
from elftools.elf.structs import ELFStructs

from policy_svc.elf.image import Image, Target

MAGIC = b"\x7fELF"
FIRST_READ = 256  # The kernel's BINPRM_BUF_SIZE, and so the longest shebang line.
MAX_PROGRAM_HEADERS = 1024
MAX_DYNAMIC_ENTRIES = 4096
MAX_STRING = 1 << 16
MAX_BYTES_READ = 1 << 24
MAX_NOTE_BYTES = 1 << 17
_DLOPEN_NOTE = (b"FDO\0", 0x407C0C0A)


class _Malformed(Exception):
    pass


def read_image(file: BinaryIO) -> Image:
    start = file.read(FIRST_READ)
    if start.startswith(b"#!"):
        return Image(shebang=start)
    if not start or not MAGIC.startswith(start[:4]):
        return Image()
    target = None
    try:
        elf = _Elf(file)
        target = elf.target
        return elf.image()
    except _Malformed as error:
        return Image(target, fault=f"broken ELF file: {error}")


@functools.cache
def _structs(bits: int, little_endian: bool) -> Any:
    structs = ELFStructs(little_endian, bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


class _Elf:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._budget = MAX_BYTES_READ
        width, order = self._bytes(4, 2, "the header")
        if width not in (1, 2) or order not in (1, 2):
            raise _Malformed("unknown class or byte order")
        self._structs = _structs(32 * width, order == 1)
        self._header = self._parse(self._structs.Elf_Ehdr, 0, "the header")
        self.target: Target = (str(self._header.e_machine).removeprefix("EM_").lower(), 32 * width, order == 1)
        self._segments: dict[object, list[Any]] = {}

    def image(self) -> Image:
        self._read_segments()
        tags: dict[object, list[int]] = {}
        for entry in self._dynamic_entries():
            tags.setdefault(entry.d_tag, []).append(entry.d_val)

        def strings(*names: str) -> tuple[bytes, ...]:
            offsets = [offset for name in names for offset in tags.get(name, ())]
            if offsets and "DT_STRTAB" not in tags:
                raise _Malformed("it names libraries, but has no string table")
            return tuple(self._string(self._offset(tags["DT_STRTAB"][-1] + offset)) for offset in offsets)

        def last(name: str) -> bytes | None:
            return strings(name)[-1] if name in tags else None

        interpreters = self._segments.get("PT_INTERP")
        return Image(
            self.target,
            interpreter=self._interpreter(interpreters[0]) if interpreters else b"",
            soname=last("DT_SONAME") or b"",
            rpath=None if "DT_RUNPATH" in tags else last("DT_RPATH"),  # Both loaders ignore it then.
            runpath=last("DT_RUNPATH"),
            no_default_paths=bool(tags.get("DT_FLAGS_1", [0])[-1] & ENUM_DT_FLAGS_1["DF_1_NODEFLIB"]),
            needed=strings("DT_NEEDED"),
            filters=tuple((name, tag == "DT_FILTER") for tag in ("DT_FILTER", "DT_AUXILIARY") for name in strings(tag)),
            auditors=tuple(name for names in strings("DT_AUDIT", "DT_DEPAUDIT") for name in names.split(b":") if name),
            dlopens=tuple(request for note in self._dlopen_notes() for request in _dlopen_requests(note)),
        )

    def _read_segments(self) -> None:
        header, layout = self._header, self._structs.Elf_Phdr
        if header.e_type not in ("ET_EXEC", "ET_DYN"):
            raise _Malformed("it is neither a program nor a shared library")
        if header.e_phentsize != layout.sizeof() or not 0 < header.e_phnum <= MAX_PROGRAM_HEADERS:
            raise _Malformed(f"{header.e_phnum} program headers of {header.e_phentsize} bytes")
        for index in range(header.e_phnum):
            segment = self._parse(layout, header.e_phoff + index * header.e_phentsize, "the program headers")
            if segment.p_type == "PT_LOAD" and segment.p_filesz and segment.p_offset + segment.p_filesz > self._size:
                raise _Malformed("it is cut short in a loaded segment")
            self._segments.setdefault(segment.p_type, []).append(segment)

    def _interpreter(self, segment: Any) -> bytes:
        path = self._bytes(segment.p_offset, min(segment.p_filesz, 4096), "the interpreter's name")
        if not path.endswith(b"\0") or path.startswith(b"\0"):
            raise _Malformed("the interpreter's name is empty or has no end")
        return path.partition(b"\0")[0]

    def _dynamic_entries(self) -> Iterator[Any]:
        if "PT_DYNAMIC" not in self._segments:
            return
        layout = self._structs.Elf_Dyn
        start, size = self._offset(self._segments["PT_DYNAMIC"][-1].p_vaddr), layout.sizeof()
        for index in range(MAX_DYNAMIC_ENTRIES):
            entry = self._parse(layout, start + index * size, "the dynamic segment")
            if entry.d_tag == "DT_NULL":
                return
            yield entry
        raise _Malformed(f"more than {MAX_DYNAMIC_ENTRIES} dynamic entries")

    def _dlopen_notes(self) -> Iterator[bytes]:
        layout, budget = self._structs.Elf_Nhdr, MAX_NOTE_BYTES
        for segment in self._segments.get("PT_NOTE", ()):
            notes = self._bytes(segment.p_offset, segment.p_filesz, "the notes")
            if _DLOPEN_NOTE[0] not in notes:
                continue
            if (budget := budget - len(notes)) < 0:
                raise _Malformed(f"more than {MAX_NOTE_BYTES} bytes of notes")
            position, align = 0, 8 if segment.p_align == 8 else 4
            while (name := position + layout.sizeof()) <= len(notes):
                note = layout.parse(notes[position:name])
                text = _round_up(name + note.n_namesz, align)
                if (notes[name : name + note.n_namesz], note.n_type) == _DLOPEN_NOTE:
                    yield notes[text : text + note.n_descsz].partition(b"\0")[0]
                position = _round_up(text + note.n_descsz, align)

    def _offset(self, address: int) -> int:
        for segment in reversed(self._segments.get("PT_LOAD", ())):  # A later mapping covers an earlier one.
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise _Malformed(f"the address {address:#x} is in no loaded segment")

    def _string(self, offset: int) -> bytes:
        for length in (256, MAX_STRING):
            text, end, _ = self._bytes(offset, min(length, self._size - offset), "a name").partition(b"\0")
            if end:
                return text
        raise _Malformed(f"a name has no end within {MAX_STRING} bytes")

    def _parse(self, layout: Any, offset: int, what: str) -> Any:
        return layout.parse(self._bytes(offset, _size_of(layout), what))

    def _bytes(self, offset: int, length: int, what: str) -> bytes:
        self._budget -= length
        if offset + length <= self._size:
            if self._budget < 0:
                raise _Malformed(f"its names and notes take more than {MAX_BYTES_READ} bytes")
            self._file.seek(offset)
            if len(data := self._file.read(length)) == length:
                return data
        raise _Malformed(f"it is cut short in {what}")


@functools.cache
def _size_of(layout: Any) -> int:
    return int(layout.sizeof())


def _round_up(number: int, step: int) -> int:
    return int(number + -number % step)


def _dlopen_requests(note: bytes) -> Iterator[tuple[tuple[bytes, ...], bool]]:
    """A note is a JSON list such as [{"soname": ["libz.so.1"], "priority": "required"}]."""
    try:
        for request in json.loads(note):
            names = request["soname"]
            if not isinstance(names, list) or not names or not all(name and "\0" not in name for name in names):
                raise ValueError
            yield tuple(name.encode() for name in names), request.get("priority") == "required"
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
        raise _Malformed("a dlopen note is not a JSON list of objects with a list of names under soname") from None
