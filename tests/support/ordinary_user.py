"""Running cagework as a user with no privilege, wherever the checkout is."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

UID = 23456
_CHECKOUT = Path(__file__).parents[2]
# The checkout may be below a closed directory, so the user sees it through mounts of a namespace of its own.
_ENTER = f"""
mount --bind "$1" "$HOME/checkout"; mount --bind "$2" "$HOME/site"; shift 2
exec setpriv --reuid {UID} --regid {UID} --clear-groups "$@"
"""


class OrdinaryUser:
    def __init__(self, home):
        self.home = home
        for folder in (home, home / "checkout", home / "site", home / "src"):
            folder.mkdir(exist_ok=True)
            os.chown(folder, UID, UID)

    def cagework(self, *words, env=None):
        return self.python("-m", "cagework", *words, env=env)

    def python(self, *words, env=None):
        places = [_CHECKOUT, sysconfig.get_path("purelib")]
        python = [os.path.realpath(sys.executable), "-P"]
        path = f"{self.home}/checkout:{self.home}/site"
        return subprocess.run(
            ["unshare", "--mount", "sh", "-ec", _ENTER, "sh", *places, *python, *words],
            env={"HOME": str(self.home), "PATH": "/usr/sbin:/usr/bin", "PYTHONPATH": path} | (env or {}),
            cwd=self.home / "src",
            capture_output=True,
            text=True,
            check=False,
        )
