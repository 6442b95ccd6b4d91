"""Sources in an archive are unpacked inside the cage."""

import io
import os
import shutil
import tarfile

import pytest

from cagework import BadInput
from tests.support.builds import write


@pytest.mark.parametrize("form", ["tar", "gztar", "bztar", "xztar", "zstdtar", "zip"])
def test_an_archive_builds_like_its_directory(shell, tmp_path, form):
    os.utime(write(tmp_path / "made/pkg/configure", "#!/bin/sh\ncat pkg/añ\n", 0o755), (10**9, 10**9))
    write(tmp_path / "made/pkg/pkg/añ", "content\n", 0o444)
    archive = shutil.make_archive(tmp_path / "pkg", form, tmp_path / "made", "pkg")
    found = shell("./configure; echo >>pkg/añ; stat -c %Y configure", src=archive)
    assert (found.verdict, shell.log) == ("hermetic", f"content\n{10**9}\n")


@pytest.mark.parametrize("name", ["../out/planted", "/out/planted", "link/planted"])
def test_an_archive_cannot_write_outside_src(shell, tmp_path, name):
    with tarfile.open(tmp_path / "hostile.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "/out"
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(BadInput, match=r"cannot unpack .*hostile\.tar.*Permission denied"):
        shell("true", src=tmp_path / "hostile.tar")


def test_a_broken_archive_is_one_line(shell, tmp_path):
    write(tmp_path / "made/a", os.urandom(100_000))
    whole = (tmp_path / shutil.make_archive(tmp_path / "whole", "gztar", tmp_path / "made")).read_bytes()
    for content in (whole[:50_000], b"not an archive", b""):
        with pytest.raises(BadInput, match=r"^[^\n]*broken\.tar\.gz[^\n]*$"):
            shell("true", src=write(tmp_path / "broken.tar.gz", content))
