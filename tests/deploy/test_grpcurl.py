"""The services as a client in another language finds them: through reflection, with none of our code."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import conda
from tests.support.apt import CHECKOUT
from tests.support.command import report

SERVICES = {
    "reader": ("AuditReader", ["Collect", "OpenWatch"]),
    "policy": ("PolicyService", ["Attribute", "Derive"]),
    "cage": ("Cage", ["Run"]),
    "verdict": ("VerdictService", ["Judge", "Render"]),
}


def grpcurl(instance, service, *words, request=None):
    options = ["-plaintext", *(["-d", json.dumps(request)] if request is not None else [])]
    command = [conda.program("grpcurl"), *options, f"unix://{instance.directory}/{service}.sock", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def script(*words, **env):
    env = os.environ | {"PATH": f"{conda.program('grpcurl').parent}:/usr/bin:/bin", "FORMAT": "json"} | env
    command = [CHECKOUT / "examples/grpcurl/check.sh", *words]
    return subprocess.run(command, env=env, capture_output=True, text=True, errors="surrogateescape", check=False)


@pytest.mark.parametrize("service", SERVICES)
def test_reflection_describes_every_service(instance, service):
    name, methods = SERVICES[service]
    common = {"cagework.v1.Operations", "grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
    assert set(grpcurl(instance, service, "list").stdout.split()) >= {f"cagework.v1.{name}", *common}
    described = grpcurl(instance, service, "describe", f"cagework.v1.{name}").stdout
    assert [method for method in methods if f"rpc {method} " in described] == methods
    counters = grpcurl(instance, service, "cagework.v1.Operations/GetCounters")
    assert json.loads(counters.stdout)["version"]


@pytest.mark.parametrize("service", SERVICES)
def test_every_service_reports_its_health(instance, service):
    def health(name):
        return grpcurl(instance, service, "grpc.health.v1.Health/Check", request={"service": name})

    for name in ("", f"cagework.v1.{SERVICES[service][0]}"):
        assert json.loads(health(name).stdout) == {"status": "SERVING"}
    assert "NotFound" in health("cagework.v1.Other").stderr


@pytest.mark.parametrize(
    ("build", "verdict", "status"),
    [
        ("echo built > /out/result", "hermetic", 0),
        ('cat "$0"; true', "impure", 1),
        ("cat /usr/include/readline/readline.h", "impure", 1),
        ("exit 7", "build_failed", 3),
    ],
)
def test_the_script_reports_what_the_command_line_does(services, src, outside, build, verdict, status):
    (secret := outside / 'odd "name\n\udcff').touch()
    words = ["--dep", "make", "--", "sh", "-c", build, os.fspath(secret)]
    done, own = script(*words), report("check", *words)
    assert (done.returncode, own["verdict"]) == (status, verdict), done.stderr
    assert json.loads(done.stdout) | {"status": status, "log": done.stderr} == own


@pytest.mark.parametrize(("late", "verdict"), [("far", "hermetic"), ("above/own/late", "no_evidence")])
def test_the_script_notices_a_file_that_arrives_in_a_granted_directory(services, src, outside, tmp_path, late, verdict):
    (outside / "above/own").mkdir(parents=True)
    (outside / "undeclared").touch()
    (declared := tmp_path / "tree" / outside.relative_to("/") / "above/own").mkdir(parents=True)
    for name in "ab":
        (declared / name).touch()
    (tmp_path / "grpcurl").write_text(
        f'#!/bin/sh\ncase "$*" in *Cage/Run) touch {outside / late};; esac\nexec {conda.program("grpcurl")} "$@"\n'
    )
    (tmp_path / "grpcurl").chmod(0o755)
    done = script("--dep", tmp_path / "tree", "--", "true", PATH=f"{tmp_path}:/usr/bin:/bin")
    assert json.loads(done.stdout)["verdict"] == verdict


def test_the_script_passes_output_on_byte_for_byte(services, src):
    done = script("--", "printf", r"{a\377\n%s", "")
    assert (done.returncode, done.stderr) == (0, "{a\udcff\n")


def test_a_command_that_never_starts_is_no_evidence(services, src):
    done = script("--", "no-such-program")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (4, "no_evidence")


def test_bad_input_is_invalid_argument(services, src):
    done = script("--dep", "no-such-package", "--", "true")
    assert (done.returncode, done.stdout) == (2, "")
    assert "InvalidArgument" in done.stderr and "no-such-package" in done.stderr


def test_a_failed_call_is_no_verdict_and_frees_the_watch(services, src, tmp_path):
    for name in ("reader", "policy", "verdict"):
        (tmp_path / f"{name}.sock").symlink_to(Path(services.directory, f"{name}.sock"))

    def given_up():
        counters = json.loads(grpcurl(services, "reader", "cagework.v1.Operations/GetCounters").stdout)["counters"]
        return sum(int(counter["value"]) for counter in counters if counter["name"] == "watches.given_up")

    before = given_up()
    done = script("--", "true", CAGEWORK_DIR=str(tmp_path))
    assert (done.returncode, done.stdout, given_up()) == (4, "", before + 1)


def test_an_empty_case_is_no_evidence(instance):
    judged = grpcurl(instance, "verdict", "cagework.v1.VerdictService/Judge", request={})
    assert json.loads(judged.stdout)["verdict"] == "VERDICT_NO_EVIDENCE"


def test_fetching_says_so_if_micromamba_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr("tests.support.apt.CACHE", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pytest.skip.Exception, match="micromamba"):
        conda.program("grpcurl")
