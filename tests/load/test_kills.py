"""SIGKILL for each process, at each step of a check."""

import contextlib
import os
import select
import signal
import tempfile
import threading
from pathlib import Path

import pytest

import cagework
from cagework.services import answers
from cagework_core.linux.descriptors import open_process
from cagework_core.rpc.stub import Stub
from cagework_core.sockets import SERVICES, socket_path
from tests.load.leftovers import open_watches, processes_with
from tests.support.apt import run
from tests.support.instance import up
from tests.support.processes import children, eventually

MODULES = {"reader": "audit_reader_svc", "policy": "policy_svc", "cage": "cage_svc", "verdict": "verdict_svc"}
SERVER_OF = {
    "Derive": "policy",
    "OpenWatch": "reader",
    "Run": "cage",
    "Collect": "reader",
    "Attribute": "policy",
    "Judge": "verdict",
}
# "during" a call: it has been sent and not answered. "while building": the command is running.
STEPS = [*(f"{when} {call}" for call in SERVER_OF for when in ("before", "during")), "while building"]

# The deaths that cost the evidence, and a word of the reason. A check gets over all others, with its full verdict.
FATAL = {
    "reader": ("reader", {"before Run", "during Run", "while building", "before Collect", "during Collect"}),
    "cage": ("cage", {"while building"}),
    "launcher": ("cage", {"while building"}),
}


def cases():
    """By default, the deaths of the process that the step depends on."""
    for victim in (*SERVICES, "launcher"):
        for step in STEPS:
            in_use = SERVER_OF.get(step.split()[1], "cage") == victim.replace("launcher", "cage")
            usual = in_use or (victim, step) == ("reader", "while building")
            yield pytest.param(victim, step, marks=() if usual else pytest.mark.slow)


class Scene:
    """A set of services, known by the temporary directory that they and their builds have in their environment."""

    def __init__(self, temporary, instance):
        self.temporary, self.instance = temporary, instance

    def processes(self):
        return processes_with(f"TMPDIR={self.temporary}")

    def builds(self):
        return processes_with(f"SCENE={self.temporary}")

    def pid_of(self, name):
        if name == "launcher":
            return children(self.pid_of("cage"))[0]
        processes, parent = self.processes(), self.instance.process.pid if self.instance else os.getpid()
        return next(pid for pid in children(parent) if MODULES[name] in processes.get(pid, ()))

    def is_whole(self):
        return all(answers(socket_path(self.instance.directory, name)) for name in SERVICES)

    def remains(self):
        return len(self.processes()), sorted(self.temporary.rglob("*")), Path("/proc/self/mounts").read_text()


@pytest.fixture(scope="module", params=["running", "embedded"])
def scene(request, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("scene")
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setenv("TMPDIR", str(temporary))
        patch.setattr(tempfile, "tempdir", str(temporary))
        patch.setattr("cagework_core.sockets.search_path", lambda _: [instance.directory] if instance else [])
        instance = stack.enter_context(up()) if request.param == "running" else None
        yield Scene(temporary, instance)


def kill(pid):
    pidfd = open_process(pid)
    os.kill(pid, signal.SIGKILL)
    select.select([pidfd], [], [])
    os.close(pidfd)


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: set(run("ps", "-L", "-o", "state=", str(pid)).split()) == {"T"})


class Saboteur:
    """Kills its victim once, when the check reaches its step."""

    def __init__(self, scene, victim, step):
        self._scene, self._step = scene, step
        self._pids = {name: scene.pid_of(name) for name in (*SERVICES, "launcher")}
        self._victim = victim
        self._timer = None
        self.struck = False

    def intercept(self, send):
        def intercepted(stub, method, *rest):
            if self._step == f"before {method}" and not self.struck:
                self._strike()
            elif self._step == f"during {method}" and not self._timer:
                # A stopped service takes the call and cannot answer it.
                stop(self._pids[stub.name])
                self._timer = threading.Timer(0.05, self._strike_and_resume, [self._pids[stub.name]])
                self._timer.start()
            return send(stub, method, *rest)

        return intercepted

    def on_output(self, _):
        """The build waits for its sleep to end. If the cage is the victim, nothing but its death ends the build."""
        if self._step == "while building":
            self._strike()
            if self._victim in ("cage", "launcher"):
                return
        kill(eventually(lambda: [pid for pid, words in self._scene.builds().items() if "1001" in words])[0])

    def _strike(self):
        self.struck = True
        kill(self._pids[self._victim])

    def _strike_and_resume(self, stopped):
        self._strike()
        with contextlib.suppress(ProcessLookupError):
            os.kill(stopped, signal.SIGCONT)


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("victim", "step"), list(cases()))
def test_a_death_gives_a_true_answer_and_leaves_nothing(scene, victim, step, src, outside, monkeypatch):
    (secret := outside / "secret").touch()
    # It leaves a daemon, and reads the forbidden file last, so a verdict on part of the evidence would be "hermetic".
    build = f"exec 2>&-; setsid sleep 1000 & sleep $((1000 + 1)) & echo started; wait $!; cat {secret}; true"
    assert not scene.instance or eventually(scene.is_whole)
    before = scene.remains()

    with cagework.connect() as client:
        assert client.check(["true"]).verdict == "hermetic"
        saboteur = Saboteur(scene, victim, step)
        with monkeypatch.context() as patch:
            patch.setattr(Stub, "call", saboteur.intercept(Stub.call))
            patch.setattr(Stub, "stream", saboteur.intercept(Stub.stream))
            report = client.check(["sh", "-c", build], env={"SCENE": str(scene.temporary)}, output=saboteur.on_output)
        assert saboteur.struck

        cause, fatal_steps = FATAL.get(victim, ("", ()))
        if step in fatal_steps:
            assert report.verdict == "no_evidence"
            assert cause in report.reason and report.remedy
        else:
            assert report.verdict == "impure", report.reason
            assert [finding.path for finding in report.denials if finding.kind != "expected"] == [bytes(secret)]
        eventually(lambda: not scene.builds())

        assert client.check(["true"]).verdict == "hermetic"
        assert open_watches(client) == 0

    with contextlib.suppress(AssertionError):  # The next one says what remains.
        eventually(lambda: scene.remains() == before)
    assert scene.remains() == before
