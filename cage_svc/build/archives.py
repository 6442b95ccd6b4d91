"""Unpacks tar and zip archives. The caller must be caged: nothing here defends against a hostile one."""

# tarfile and zipfile import these on first use, when Python's own files are out of reach.
import bz2  # noqa: F401
import calendar
import compression.zstd  # noqa: F401
import encodings.cp437  # noqa: F401
import gzip  # noqa: F401
import lzma  # noqa: F401
import os
import stat
import tarfile
import zipfile
from typing import BinaryIO


def unpack(descriptor: int, directory: str) -> None:
    """If all is in one top directory, as is usual, that directory's contents become `directory`'s."""
    with open(descriptor, "rb") as file:
        if tarfile.is_tarfile(file):
            _untar(file, directory)
        elif zipfile.is_zipfile(file):
            _unzip(file, directory)
        else:
            raise ValueError("it is neither a directory, a zip file, nor a tar file (plain, gzip, bzip2, xz or zstd)")
    os.chdir(directory)
    names = os.listdir()
    if len(names) == 1 and stat.S_ISDIR(os.lstat(names[0]).st_mode):
        top = f".{os.urandom(8).hex()}"  # It may hold an entry of its own name.
        os.rename(names[0], top)
        for name in sorted(os.listdir(top)):
            os.rename(os.path.join(top, name), name)
        os.rmdir(top)


def _untar(file: BinaryIO, directory: str) -> None:
    file.seek(0)
    with tarfile.open(fileobj=file) as archive:
        archive.extraction_filter = tarfile.fully_trusted_filter  # The cage is the defence.
        members = [member for member in archive if not member.isdev()]
        for member in members:
            member.mode = member.mode & 0o777 | (0o700 if member.isdir() else 0o600)
        archive.extractall(directory, members)


def _unzip(file: BinaryIO, directory: str) -> None:
    """zipfile alone would lose execute bits, symlinks and times."""
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            path, mode = archive.extract(member, directory), member.external_attr >> 16
            if stat.S_ISLNK(mode):
                os.unlink(path)
                os.symlink(archive.read(member), path)
            elif mode & stat.S_IXUSR:
                os.chmod(path, 0o755)
            modified = calendar.timegm(member.date_time)
            os.utime(path, (modified, modified), follow_symlinks=False)
