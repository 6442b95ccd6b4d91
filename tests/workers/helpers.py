"""Short ways to run a worker and to watch processes."""

import os
import select
import subprocess
import sys
import textwrap


def output(client, command, **options):
    """A worker's status, and its standard output and error."""
    reader, writer = os.pipe()
    with open(reader) as pipe:
        with open(writer) as end:
            worker = client.spawn(command, fds={1: end, 2: end, **options.pop("fds", {})}, **options)
        text = pipe.read()
    return worker.wait(), text


def python(script, *arguments, under=(), **options):
    command = [*under, sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)


def unique_sleep():
    return f"sleep 300.{int.from_bytes(os.urandom(4))}"


def snapshot(*folders):
    """All that a change of content or metadata would show in."""
    found = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {path: (status.st_mode, status.st_ctime_ns) for path in found for status in [path.lstat()]}


def read_until(descriptor, wanted):
    text = ""
    while wanted not in text:
        assert select.select([descriptor], [], [], 60)[0], f"no {wanted!r} in {text!r}"
        text += os.read(descriptor, 4096).decode(errors="replace")
    return text
