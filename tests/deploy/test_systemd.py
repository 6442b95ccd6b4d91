"""The units under real systemd. The tests share one boot, and the last of them removes the installation."""

import json
import re
import shlex

import pytest
import yaml

from tests.deploy.machine import booted, make_disk
from tests.support.apt import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

INSTALL = "/srv/cagework/deploy/install.sh"
# From an installation on Debian's Python, which is too old. An upgrade that fails must leave it in place.
UPGRADE = f"""
umask 077; /usr/bin/python3 -m venv /opt/cagework; touch /opt/cagework/old
if {INSTALL} --from /absent.whl; then exit 1; fi; ls /opt/cagework/old
{INSTALL} alice bob-ci root; test ! -e /opt/cagework/old; test ! -e /opt/cagework.former
"""
PER_ACCOUNT = ("policy", "cage", "verdict")
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
SETGID_SETUID_SETFCAP = 1 << 6 | 1 << 7 | 1 << 31
REACH = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
SPAWN = """
import cagework
from cagework_core.errors import Refused
with cagework.connect() as client:
    for options in ({"user": "nobody"}, {"user": "alice"}, {"user": "nobody", "ro": ["/etc/secret"]}):
        try:
            client.spawn(["/usr/bin/id", "-u"], fds={1: 1}, **options).wait()
        except Refused:
            print("Refused")
"""


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def machine(request, tmp_path_factory):
    """alice, bob-ci and root have instances. carol has none, and is not in the group."""
    disk = make_disk(request.param, tmp_path_factory.mktemp("machine"), UPGRADE)
    with booted(disk) as running:
        running.run("echo undeclared > /etc/secret")
        yield running
    disk.unlink()


def check(machine, user, words):
    done = machine.attempt(f"cd $(mktemp -d); cagework check --format json {words}", user)
    assert done.out, done.err
    return json.loads(done.out)


def debt(report):
    return [denial["path"] for denial in report["denials"] if denial["class"] != "expected"]


def assert_checks_work(machine, user):
    assert check(machine, user, "-- sh -c 'echo built > /out/result'")["verdict"] == "hermetic"
    control = check(machine, user, "-- sh -c 'cat /etc/secret; true'")
    assert (control["verdict"], debt(control)) == ("impure", ["/etc/secret"])


def show(machine, unit, name):
    return machine.run(f"systemctl show --value --property {name} {unit}")


def calls(machine, unit):
    log = machine.run(f"journalctl --sync; journalctl --output cat --unit {unit}")
    return [event["method"] for event in map(json.loads, re.findall('^{.*"event": "call".*', log, re.M))]


def status_of(machine, pid):
    """Of each of its threads."""
    threads = machine.run(f"cat /proc/{pid}/task/*/status || true").split("Name:")[1:]
    assert threads
    return [dict(re.findall(r"^(\w+):\t(.*)", thread, re.M)) for thread in threads]


def test_the_units_start_at_boot(machine):
    units = [f"cagework-{name}@{account}" for name in PER_ACCOUNT for account in ("alice", "bob-ci", "root")]
    for unit in ("cagework-reader", *units):
        assert [show(machine, unit, name) for name in ("SubState", "NRestarts")] == ["running", "0"], unit
    assert show(machine, "cagework-setup", "Result") == "success"
    assert machine.run("git -C /srv/cagework status --porcelain --ignored") == ""
    assert machine.run("cd /usr/local/lib/systemd/system; systemd-analyze verify cagework@alice.target 2>&1") == ""
    assert machine.run("stat -c '%U %G %a' /run/cagework /run/cagework/alice /run/cagework-reader").splitlines() == [
        "root root 755",
        "alice alice 700",
        "cagework-reader cagework 750",
    ]


@pytest.mark.parametrize("user", ["alice", "bob-ci", "root"])
def test_a_check_runs_through_the_units(machine, user):
    units = ["cagework-reader", *(f"cagework-{name}@{user}" for name in PER_ACCOUNT)]
    before = [len(calls(machine, unit)) for unit in units]
    assert_checks_work(machine, user)
    served = [set(calls(machine, unit)[earlier:]) for unit, earlier in zip(units, before, strict=True)]
    assert served == [{"OpenWatch", "Collect"}, {"Derive", "Attribute"}, {"Run"}, {"Judge", "Render"}]
    assert machine.run(f"ls /var/cache/cagework/{user}", user)


def test_the_services_see_the_files_that_their_account_does(machine):
    machine.run("mkdir -p /usr/lib/modules/0; echo modules > /usr/lib/modules/0/header")
    places = {"home": "~/home", "tmp": "/tmp/tmp", "var": "/var/tmp/var", "shm": "/dev/shm/shm"}
    trees = "".join(f"mkdir -p {place}/opt; echo {name} > {place}/opt/{name}; " for name, place in places.items())
    words = " ".join(f"--dep {place}" for place in places.values())
    machine.run(
        f"{trees} mkdir project; echo source > project/main; echo 'ro /usr/lib/modules/0' > more.policy;"
        f"cagework check --src project --out /tmp/out --policy more.policy {words} --"
        " sh -c 'cat main /opt/home /opt/tmp /opt/var /opt/shm /usr/lib/modules/0/header > /out/all'",
        "alice",
    )
    assert machine.run("cat /tmp/out/all", "alice").split() == ["source", *places, "modules"]


@pytest.mark.parametrize(("user", "host_user"), [("alice", "alice"), ("root", "nobody")])
def test_a_build_has_its_own_proc_and_is_never_root(machine, user, host_user):
    build = "cagework check --out ~/pids -- sh -c 'echo /proc/[0-9]* > /out/pids; sleep 600; true'"
    owner = machine.run(
        f"cd $(mktemp -d); {build} > /dev/null &"
        " until pid=$(pgrep -xf 'sleep 600'); do kill -0 $!; sleep 1; done;"
        " ps -o user= $pid; kill $pid; wait $!",
        user,
    )
    assert (owner, machine.run("cat pids/pids", user)) == (host_user, "/proc/2")


@pytest.mark.parametrize("unit", ["reader", *(f"{name}@{user}" for name in PER_ACCOUNT for user in ("alice", "root"))])
def test_no_service_holds_a_capability(machine, unit):
    pid = show(machine, f"cagework-{unit}", "MainPID")
    uid = machine.run(f"id -u {unit.partition('@')[2] or 'cagework-reader'}")
    for thread in status_of(machine, pid):
        assert [int(thread[name], 16) for name in CAPABILITY_SETS] == [0] * 5
        assert (thread["Uid"].split(), thread["NoNewPrivs"], thread["Seccomp"]) == ([uid] * 4, "1", "2")
    assert len(machine.attempt(f"pgrep -P {pid}").out.split()) == (1 if unit.startswith("cage") else 0)


@pytest.mark.parametrize(("user", "kept"), [("alice", 0), ("root", SETGID_SETUID_SETFCAP)])
def test_the_launcher_holds_only_what_it_needs_to_leave_root(machine, user, kept):
    pid = machine.run(f"pgrep -P {show(machine, f'cagework-cage@{user}', 'MainPID')}")
    (thread,) = status_of(machine, pid)
    assert [int(thread[name], 16) for name in CAPABILITY_SETS] == [0, kept, kept, kept, 0]
    assert (thread["NoNewPrivs"], thread["Seccomp"]) == ("1", "0")
    assert "cygrpc" not in machine.run(f"cat /proc/{pid}/maps")
    assert "cygrpc" in machine.run(f"cat /proc/{thread['PPid']}/maps")


def test_the_reader_is_in_the_first_namespaces(machine):
    def namespaces(pid):
        return machine.run(f"readlink /proc/{pid}/ns/net /proc/{pid}/ns/user").split()

    assert namespaces(show(machine, "cagework-reader", "MainPID")) == namespaces(1)
    assert not set(namespaces(show(machine, "cagework-verdict@alice", "MainPID"))) & set(namespaces(1))


@pytest.mark.parametrize("unit", ["reader", "policy@alice", "verdict@alice", "policy@root", "verdict@root"])
def test_systemd_rates_the_unit_2_or_better(machine, unit, record_property):
    rating = machine.run(f"systemd-analyze security cagework-{unit}.service")
    exposure = float(re.search(r"Overall exposure level .*: ([\d.]+)", rating)[1])
    record_property("exposure", exposure)
    assert exposure <= 2.0, rating


def test_another_account_cannot_reach_an_instance(machine):
    for socket in machine.run("ls /run/cagework/alice/*.sock").split():
        assert "PermissionError" in machine.attempt(f"{REACH} {socket}", "bob-ci").err
    for name in PER_ACCOUNT:
        machine.run(f"{REACH} /run/cagework/alice/{name}.sock", "alice")
    for place in ("/run/cagework/carol", "/run/cagework-reader/mine"):
        assert "Permission denied" in machine.attempt(f"mkdir {place}", "bob-ci").err


def test_only_the_group_can_reach_the_reader(machine):
    machine.run(f"{REACH} /run/cagework-reader/reader.sock", "bob-ci")
    assert "PermissionError" in machine.attempt(f"{REACH} /run/cagework-reader/reader.sock", "carol").err
    refused = check(machine, "carol", "-- true")
    assert (refused["verdict"], refused["exit_status"]) == ("no_evidence", None)


def test_it_works_beside_auditd(machine):
    def audit_status():
        machine.wait_until_settled()
        return dict(line.split()[:2] for line in machine.run("auditctl -s").splitlines())

    machine.run("grep -qx -- '-b 8192' /etc/audit/rules.d/audit.rules")
    for change in ("true", "systemctl stop auditd; systemctl start auditd", "systemctl restart auditd"):
        machine.run(change)
        assert audit_status().items() >= {"pid": show(machine, "auditd", "MainPID"), "backlog_limit": "262144"}.items()
    logged = "grep path=./etc/secret /var/log/audit/audit.log | wc -l"
    before = machine.run(logged)
    assert_checks_work(machine, "alice")
    machine.wait_for(f"[ $({logged}) -gt {before} ]")


def test_killed_services_come_back_and_leave_the_others_alone(machine):
    survivor = show(machine, "cagework-verdict@alice", "MainPID")
    launcher = machine.run(f"pgrep -P {show(machine, 'cagework-cage@alice', 'MainPID')}")
    units = ("cagework-reader", "cagework-policy@alice", "cagework-cage@alice")
    machine.run(f"kill -KILL {launcher} {' '.join(show(machine, unit, 'MainPID') for unit in units[:2])}")
    for unit in units:
        machine.wait_for(f"[ $(systemctl show --value --property NRestarts {unit}) = 1 ] && systemctl is-active {unit}")
    assert show(machine, "cagework-verdict@alice", "MainPID") == survivor
    machine.run(f"{REACH} /run/cagework/alice/verdict.sock", "alice")
    assert_checks_work(machine, "alice")


def test_a_started_unit_is_ready_and_a_stopped_one_is_gone(machine):
    machine.run("systemctl stop cagework@bob-ci.target 'cagework-*@bob-ci.service'")
    assert [show(machine, f"cagework-{name}@bob-ci", "Result") for name in PER_ACCOUNT] == ["success"] * 3
    assert machine.attempt("pgrep -u bob-ci").out == ""
    assert machine.run("ls /run/cagework/bob-ci") == ""
    started = machine.run("systemctl start cagework@bob-ci.target; ls /run/cagework/bob-ci").split()
    assert set(started) >= {f"{name}.sock" for name in PER_ACCOUNT}


def test_the_drop_in_for_workers_grants_its_user_and_ceiling_and_no_more(machine):
    drop_ins = "/etc/systemd/system/cagework-cage@bob-ci.service.d"
    machine.run(
        f"mkdir {drop_ins} /etc/cagework; cp /srv/cagework/deploy/examples/workers.conf {drop_ins};"
        f"printf '[Service]\\nEnvironment=\"OPTIONS=--max-runs 7\"\\n' > {drop_ins}/options.conf;"
        "printf 'ro %s\\n' /usr /etc/ld.so.cache > /etc/cagework/ceiling.policy;"
        "systemctl daemon-reload; systemctl restart cagework-cage@bob-ci"
    )
    outcomes = machine.run(f"/opt/cagework/bin/python -uc {shlex.quote(SPAWN)}", "bob-ci")
    assert outcomes.split() == ["65534", "Refused", "Refused"]

    pid = show(machine, "cagework-cage@bob-ci", "MainPID")
    assert machine.run(f"ps -ww -o args= {pid}").endswith("--max-runs 7")
    (launcher,) = status_of(machine, machine.run(f"pgrep -P {pid}"))
    assert [int(launcher[name], 16) for name in CAPABILITY_SETS] == [0, *[SETGID_SETUID_SETFCAP] * 3, 0]
    assert {int(thread[name], 16) for thread in status_of(machine, pid) for name in CAPABILITY_SETS} == {0}

    machine.run("systemctl stop cagework-cage@bob-ci; rm /run/cagework/bob-ci/cage.has-ceiling")  # As after a boot.
    assert "has a ceiling" in machine.attempt(f"/opt/cagework/bin/python -c {shlex.quote(SPAWN)}", "bob-ci").err
    machine.run(f"rm -r {drop_ins} /etc/cagework; systemctl daemon-reload; systemctl start cagework-cage@bob-ci")
    assert machine.run("ls /var/lib/cagework/bob-ci") == ""


@pytest.mark.parametrize(
    ("words", "user", "message"),
    [
        ("alice", "alice", "run it as root"),
        ("dave", "root", 'no account is named "dave"'),
        ("1000", "root", 'no account is named "1000"'),
        ("../alice", "root", "an account name may hold only"),
        ("--from", "root", "usage:"),
        ("--remove alice", "root", "usage:"),
    ],
)
def test_the_installer_refuses_bad_input(machine, words, user, message):
    done = machine.attempt(f"{INSTALL} {words}", user)
    assert (done.status, done.err.count("\n")) == (2, 1) and message in done.err


def test_the_workflows_steps_upgrade_a_running_host_and_add_an_account(machine):
    job = yaml.safe_load((CHECKOUT / "examples/github-actions/hermetic.yml").read_text())["jobs"]["check"]
    install, build = (shlex.quote(step["run"]) for step in job["steps"] if "run" in step)
    machine.run("echo 'carol ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/carol; chown -R carol /srv/cagework")
    old = show(machine, "cagework-cage@alice", "MainPID")
    machine.run(f"CAGEWORK_URL=file:///srv/cagework RUNNER_TEMP=$(mktemp -d) bash -ec {install}", "carol")
    assert show(machine, "cagework-cage@alice", "MainPID") != old

    machine.run("mkdir project", "carol")
    for script, status in (("true", 0), ("cat /etc/secret", 1)):
        recipe = shlex.quote(f'[build]\nscript = "{script}"\n')
        done = machine.attempt(f"cd project; echo {recipe} > recipe.toml; bash -ec {build}", "carol")
        assert done.status == status, done
    assert calls(machine, "cagework-cage@carol") == ["Run", "Run"]


def test_removing_it_leaves_no_process_and_no_unit(machine):
    find = "find /etc/systemd /usr/local /opt /run /var/cache /var/lib -name '*cagework*' -prune ! -name '*.lock'"
    assert machine.run(find)
    machine.run(f"{INSTALL} --remove")
    assert machine.run(find) == ""
    assert machine.attempt("pgrep -f '^/opt/cagework'").out == ""
    assert "backlog_limit 8192" in machine.run("auditctl -s")
