"""What a service can and cannot do once it has caged itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cagework_core import sockets
from cagework_core.linux.capabilities import CAP_DAC_READ_SEARCH
from cagework_core.values.evidence import Gap
from tests.reader.attempts import ATTEMPTS
from tests.reader.harness import HERE, MODULES, Service, python, start
from tests.support import conda, qemu, wheels
from tests.support.apt import CHECKOUT
from tools import service_filters

FREE = dict.fromkeys(ATTEMPTS, "ok")
CAGED = dict.fromkeys(ATTEMPTS, "EPERM") | dict.fromkeys(("traceback", "thread", "pass", "listen"), "ok")
CAGED |= dict.fromkeys(("read", "write", "open to truncate", "remove"), "EACCES")
EXPECTED = {"none": FREE, "reader": CAGED, "cage": CAGED, "verdict": CAGED}
EXPECTED["policy"] = CAGED | {"read": "ok", "cache": "ok"}


def test_the_shipped_filters_are_what_their_policies_compile_to():
    assert service_filters.TABLE.read_text() == service_filters.generate(), "run python -m tools.service_filters"


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("latest", [False, True], ids=["our Python", "the latest"])
def test_attempts(name, latest, tmp_path):
    interpreter = conda.python(wheels.LATEST_PYTHON) / "bin/python" if latest else sys.executable
    command, env = [interpreter, "-PB", HERE / "attempts.py", name], {"PYTHONPATH": str(CHECKOUT)}
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, env=env)) == EXPECTED[name]


def boot(kernel, *names):
    ask_reader = "python3 -c 'from audit_reader_svc.source import *; print(open_source().obstacle)'"
    script = f"{ask_reader}; for name in {' '.join(names)}; do python3 /attempts.py $name 2>/dev/null; done"
    output, status = qemu.boot(kernel, script, files={"/attempts.py": HERE / "attempts.py"})
    assert status == 0, output
    obstacle, *outcomes = output.splitlines()
    assert Gap.OLD_KERNEL.name in obstacle
    return obstacle, [json.loads(line) for line in outcomes]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1-amd64", "6.1-arm64"])
def test_the_cage_is_the_same_on_landlock_abi_2(kernel):
    obstacle, outcomes = boot(kernel, "none", "policy", "cage")
    assert "this kernel has Landlock ABI 2; records need ABI 7 (Linux 6.15)" in obstacle
    assert outcomes == [FREE, EXPECTED["policy"], CAGED]


@pytest.mark.slow
def test_without_landlock_a_service_starts_and_can_change_nothing():
    _, (free, *caged) = boot("6.1-amd64-no-landlock", "none", "policy", "cage")
    assert free == FREE
    for outcomes in caged:
        allowed = [name for name, outcome in outcomes.items() if outcome == "ok"]
        assert allowed == ["traceback", "thread", "pass", "listen", "read"]


@pytest.mark.parametrize("name", sockets.SERVICES)
def test_every_thread_of_every_service_is_caged(instance, name):
    threads = list(Path(f"/proc/{instance.pid_of(MODULES[name])}/task").glob("*/status"))
    assert len(threads) > 1
    for thread in threads:
        status = dict(line.split(":\t", 1) for line in thread.read_text().splitlines())
        assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


@pytest.mark.parametrize(("name", "kept"), [("policy", 1 << CAP_DAC_READ_SEARCH), ("verdict", 0)])
def test_root_in_a_closed_home_keeps_the_right_to_read_for_the_policy_service_alone(outside, name, kept):
    os.chown(outside, 4242, 4242)
    outside.chmod(0o750)
    with Service(name, cwd=outside) as service:
        assert int(service.status("CapPrm"), 16) == kept


def test_a_process_with_threads_is_refused(tmp_path):
    code = "import threading; threading.Timer(1, id).start(); from cagework_core import self_cage, service; "
    code += "service.run_service(lambda: self_cage.cage_self(service.Options('verdict', '.', False)))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (1, "the verdict service started a thread before it caged itself\n")


@pytest.mark.audit_settings
def test_a_services_own_denials_stay_out_of_the_audit_log(reader, secret, tmp_path):
    def records_of(action):
        reader.collect(reader.open())  # It catches up.
        before = reader.counters()["records.denials"]
        action()
        reader.collect(reader.open())
        return reader.counters()["records.denials"] - before

    code = "import os; from cagework_core import self_cage, service\n"
    code += "self_cage.cage_self(service.Options('verdict', '.', False))\n"
    code += f"for _ in range(100):\n try: open('{secret}'); os._exit(1)\n except PermissionError: pass"
    assert records_of(lambda: start([], python(f"for _ in range(100): read('{secret}')")).wait()) >= 100
    assert records_of(lambda: subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)) < 50
