"""Walking and copying trees of files, without following a symlink or opening a special file."""

import os
import stat
from collections.abc import Iterable, Iterator

Entry = tuple[bytes, os.stat_result]

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def open_directory(path: bytes) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY)


def walk(top: int) -> Iterator[Entry]:
    """All below an open directory, by relative path. A directory comes before its contents."""
    pending = [b""]
    while pending:
        prefix = pending.pop()
        directory = os.open(prefix[:-1] or b".", READ | os.O_DIRECTORY, dir_fd=top)
        try:
            entries = [(os.fsencode(entry.name), entry.stat(follow_symlinks=False)) for entry in os.scandir(directory)]
        finally:
            os.close(directory)
        # Sorted, so that the order in which the copy lists its files does not depend on the host's file system.
        for name, status in sorted(entries):
            yield prefix + name, status
            if stat.S_ISDIR(status.st_mode):
                pending.append(prefix + name + b"/")


def is_special(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def copy(entries: Iterable[Entry], source: int, destination: int, *, owner: int | None = None) -> list[bytes]:
    """Copies with times and hard links, but no set-id bits. Returns the special files, which it leaves out.

    With an owner, the copy is that user's, and writable.
    """
    skipped, directories = [], []
    linked: dict[tuple[int, int], bytes] = {}
    for path, status in entries:
        if is_special(status):
            skipped.append(path)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(path, 0o700, dir_fd=destination)
            directories.append((path, status))
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(path, dir_fd=source), path, dir_fd=destination)
            if owner is not None:
                os.chown(path, owner, owner, dir_fd=destination, follow_symlinks=False)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=destination, follow_symlinks=False)
        elif status.st_nlink > 1 and (first := linked.setdefault((status.st_dev, status.st_ino), path)) != path:
            os.link(first, path, src_dir_fd=destination, dst_dir_fd=destination)
        else:
            _copy_file(path, status, source, destination, owner)
    for path, status in reversed(directories):  # Last, since filling a directory changes its time.
        directory = os.open(path, READ, dir_fd=destination)
        _set_attributes(directory, status, owner)
        os.close(directory)
    return skipped


def _copy_file(path: bytes, status: os.stat_result, source: int, destination: int, owner: int | None) -> None:
    reader = os.open(path, READ, dir_fd=source)
    writer = os.open(path, _CREATE, 0o600, dir_fd=destination)
    while os.sendfile(writer, reader, None, 1 << 30):
        pass
    _set_attributes(writer, status, owner)
    os.close(reader)
    os.close(writer)


def _set_attributes(target: int, status: os.stat_result, owner: int | None) -> None:
    mode = status.st_mode & 0o777
    if owner is not None:
        os.fchown(target, owner, owner)
        mode |= 0o700 if stat.S_ISDIR(status.st_mode) else 0o600
    os.fchmod(target, mode)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
