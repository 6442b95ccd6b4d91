"""`cagework setup`, with a /run of its own so that the host's record of what setup found stays."""

import subprocess

import pytest

from cagework.host import audit_control
from cagework.host.setup import BACKLOG
from tests.reader.harness import NOBODY, privately
from tests.support import qemu
from tests.support.command import CAGEWORK

GUEST = """
import asyncio, contextlib, sys, types
for name in ("ssl", "unittest"):  # The guest lacks them, and pyroute2 imports them for other features.
    sys.modules[name] = types.SimpleNamespace(mock=types.SimpleNamespace(Mock=dict))
from cagework.cli.main import main
from cagework.host import audit_control
with contextlib.suppress(audit_control.Unsupported):
    audit_control.change("enabled", audit_control.LOCKED)
sys.argv[1:] = ["setup"]
main()
"""


@pytest.fixture
def setup(tmp_path):
    def run(*words, prefix=()):
        private = privately(f"mount --bind {tmp_path} /run")
        result = subprocess.run([*private, *prefix, *CAGEWORK, "setup", *words], capture_output=True, check=False)
        return result.returncode, (result.stdout + result.stderr).decode()

    return run


def settings():
    status = audit_control.read_status()
    return status.enabled, status.backlog_limit


@pytest.mark.audit_settings
def test_it_says_what_it_changed_and_undo_restores_what_it_first_found(setup):
    audit_control.change("backlog_limit", 8192)
    audit_control.change("enabled", 0)
    assert setup() == (0, f"audit backlog: changed from 8192 to {BACKLOG}\naudit: turned on\n")
    assert settings() == (1, BACKLOG)
    audit_control.change("backlog_limit", 100)
    assert setup() == (0, f"audit backlog: changed from 100 to {BACKLOG}\n")
    assert setup("--undo") == (0, f"audit: turned off\naudit backlog: changed from {BACKLOG} to 8192\n")
    assert settings() == (0, 8192)
    assert setup("--undo") == (0, "nothing to undo\n")


@pytest.mark.audit_settings
@pytest.mark.parametrize("backlog", [0, 2 * BACKLOG])
def test_a_larger_backlog_stays(setup, backlog):
    audit_control.change("backlog_limit", backlog)
    assert setup() == (0, "nothing to change: audit is on, and its backlog is large enough\n")
    assert settings() == (1, backlog)


@pytest.mark.parametrize(("prefix", "cause"), [(NOBODY, "sudo cagework setup"), (["unshare", "-r"], "user namespace")])
def test_whoever_may_not_is_told_why(setup, prefix, cause):
    status, output = setup(prefix=prefix)
    assert (status, output.count("\n")) == (4, 1)
    assert cause in output


def test_undo_guesses_nothing_from_a_damaged_record(setup, tmp_path):
    (tmp_path / "cagework-setup.json").write_text("{")
    assert setup("--undo") == (
        4,
        "cagework: /run/cagework-setup.json is damaged, so what setup found is unknown: remove it\n",
    )


@pytest.mark.slow
@pytest.mark.parametrize(("options", "cause"), [("", "is locked until the next boot"), ("audit=0", "has no audit")])
def test_a_host_that_cannot_be_set_up(options, cause):
    """Neither state ends before the next boot, so each has a machine of its own."""
    output, status = qemu.boot(
        "6.1-amd64", "mkdir -p /run; python3 /guest.py", {"/guest.py": GUEST}, libraries=["pyroute2"], options=options
    )
    assert (status, output.count("\n")) == (4, 1), output
    assert cause in output
