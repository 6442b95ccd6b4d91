"""A whole Debian under QEMU, with systemd as pid 1, auditd, and no network."""

import contextlib
import json
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support import conda, qemu, wheels
from tests.support.apt import MaterialError, mirror, once, run
from tests.support.material import digest

PYTHON = f"python{wheels.LATEST_PYTHON}"
PACKAGES = "systemd,systemd-sysv,dbus,auditd,kmod,passwd,procps,python3-venv,git,sudo"
ACCOUNTS = ("alice", "bob-ci", "carol")

# Runs the commands that come over the second serial line, each as a JSON line.
AGENT = """
import json, subprocess, tty
with open("/dev/ttyS1", "rb") as requests, open("/dev/ttyS1", "w", buffering=1) as replies:
    tty.setraw(requests)
    print("ready", file=replies)
    for line in requests:
        done = subprocess.run(json.loads(line), capture_output=True, text=True, errors="replace")
        print(json.dumps([done.returncode, done.stdout, done.stderr]), file=replies)
"""
AGENT_UNIT = """
[Service]
ExecStartPre=insmod /overlay.ko
ExecStart=python3 /agent.py
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


class Machine:
    def __init__(self, process, console):
        self._process, self._console = process, console
        self._read()
        self.wait_until_settled()

    def attempt(self, script, user="root") -> Done:
        """Runs a shell script in the account's home, with the groups that a login would give it."""
        login = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
        print(json.dumps([*login, "sh", "-ec", f"cd; {script}"]), file=self._process.stdin, flush=True)
        return Done(*json.loads(self._read()))

    def run(self, script, user="root") -> str:
        done = self.attempt(script, user)
        assert done.status == 0, f"{done.out}{done.err}{self.attempt('journalctl -n 25 -o cat').out}"
        return done.out.strip()

    def wait_for(self, condition):
        self.run(f"timeout 600 sh -c {shlex.quote(f'until {condition}; do sleep 3; done')}")

    def wait_until_settled(self):
        self.wait_for("! systemctl list-jobs --no-legend | grep -q .")

    def _read(self):
        if not (line := self._process.stdout.readline()):
            raise MaterialError(f"the machine has stopped:\n{self._console.read_text(errors='replace')[-3000:]}")
        return line


def make_disk(suite, scratch, installation, release="7.3-amd64", packages=PACKAGES) -> Path:
    """A disk on which the shell script `installation` has run, with the checkout at /srv/cagework."""
    root, kernel = scratch / "root", qemu.kernel_files(qemu.KERNELS[release])
    run("cp", "-a", _debian(suite, packages), root)
    wheels.clone_of_work_tree(root / "srv/cagework")
    shutil.copytree(wheels.wheelhouse(wheels.LATEST_PYTHON), root / "srv/wheels")
    shutil.copytree(conda.python(wheels.LATEST_PYTHON), root / "opt/python", symlinks=True)
    (root / "usr/local/bin" / PYTHON).symlink_to(f"/opt/python/bin/{PYTHON}")
    shutil.copy(kernel / "overlay.ko", root)
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /srv/wheels\n")
    (root / "agent.py").write_text(AGENT)
    (root / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
    accounts = "".join(f"useradd -mU {name}; chmod 700 /home/{name}; " for name in ACCOUNTS)
    compiled = f"{PYTHON} -m compileall -q /opt/python/lib/{PYTHON}"  # No service could, and emulated it is slow.
    agent = "systemctl add-wants multi-user.target agent.service"
    script = f"mount -t proc proc /proc; {accounts} {compiled}; {agent}; {installation}"
    apart = ("unshare", "--mount", "--pid", "--net", "--fork", "--kill-child", f"--root={root}")
    run(*apart, "sh", "-ec", script, env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"})
    run("mke2fs", "-q", "-t", "ext4", "-d", root, scratch / "disk", "2G")
    shutil.rmtree(root)
    return scratch / "disk"


@contextlib.contextmanager
def booted(disk, release="7.3-amd64"):
    kernel, console = qemu.kernel_files(qemu.KERNELS[release]), disk.with_name("console")
    # Emulated on a busy host, a service can take longer to start than systemd would wait.
    options = "root=/dev/nvme0n1 rw console=ttyS0 panic=-1 mitigations=off systemd.default_timeout_start_sec=600"
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "2048", "-nic", "none", "-nodefaults", "-display", "none"),
        *("-no-reboot", "-kernel", kernel / "vmlinuz", "-append", f"{options} systemd.getty_auto=0"),
        *("-drive", f"file={disk},format=raw,if=none,id=disk,snapshot=on", "-device", "nvme,drive=disk,serial=1"),
        *("-serial", f"file:{console}", "-serial", "stdio"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Machine(process, console)
        finally:
            process.kill()


def _debian(suite, packages):
    def make(folder):
        options = ("--variant=apt", f"--include={packages}", '--aptopt=Acquire::Check-Valid-Until "false"')
        run("unshare", "--mount", "mmdebstrap", *options, suite, folder / "root", mirror(suite))

    return once(f"systems/{suite}-{digest(packages)}", make) / "root"
