"""Reading the small files that users write."""

import os

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Document

BOM = b"\xef\xbb\xbf"
MAX_BYTES = 256 << 20


def read_document(path: bytes, directory: bytes = b"", limit: int = MAX_BYTES) -> Document:
    """The file, named as the caller named it. Only a regular file is read: a FIFO would hold a thread for ever."""
    host = os.path.join(directory, path)
    try:
        os.stat(host)
        if not os.path.isfile(host):
            raise BadInput(f"{show(path)}: not a regular file")
        if os.path.getsize(host) > limit:
            raise BadInput(f"{show(path)}: larger than the limit of {limit >> 20} MiB")
        with open(host, "rb") as file:
            return Document(file.read(), show(path))
    except OSError as error:
        raise BadInput(f"{show(path)}: {error.strerror}") from None


def text_of(document: Document) -> str:
    refuse_nul(document)
    try:
        return document.content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{document.name}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def refuse_nul(document: Document) -> None:
    if (at := document.content.find(b"\0")) >= 0:
        line = document.content.count(b"\n", 0, at) + 1
        raise BadInput(f"{document.name}:{line}: a NUL byte, as in UTF-16 or a binary file. Save the file as UTF-8.")
