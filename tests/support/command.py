"""Running the command line as a user does."""

import json
import os
import subprocess
import sys

CAGEWORK = [sys.executable, "-P", "-m", "cagework"]


def cagework(*words, env=None, **options):
    """Runs cagework to its end. `env` adds to this process's environment."""
    command = [*CAGEWORK, *map(os.fspath, words)]
    options = {"capture_output": True, "text": True, "errors": "surrogateescape", "timeout": 240} | options
    return subprocess.run(command, env=os.environ | (env or {}), check=False, **options)


def report(name, *words, **options):
    """The JSON report of a command, with its exit status as "status" and its standard error as "log"."""
    result = cagework(name, "--format", "json", *words, **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout) | {"status": result.returncode, "log": result.stderr}
