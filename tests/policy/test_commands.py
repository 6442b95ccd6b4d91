"""`cagework policy` and `cagework why`, and the service's own RPCs."""

import pytest

from cagework_core.errors import BadInput
from tests.policy.roots import build, debian, derive, install, make, refusal
from tests.support import musl_root
from tests.support.command import cagework


@pytest.fixture
def root(tmp_path):
    root = debian(tmp_path / "root")
    install(root, "gcc", "usr/bin/gcc -> gcc-12", depends="gcc-12")
    install(root, "gcc-12", "usr/bin/gcc-12", depends="libc")
    install(root, "libc", "usr/lib/libc")
    install(root, "other", "usr/bin/other", "usr/bin/ldd")
    return make(root, "etc/motd", "home/me")


def test_policy_prints_each_file_under_its_cause_and_notes_apart(root, tmp_path):
    (tmp_path / "p").write_text("ro /gone\n")
    result = cagework("policy", "--root", root, "--dep", "gcc", "--policy", tmp_path / "p")
    assert result.returncode == 0
    assert "\n# gcc-12, needed by gcc\nro /usr/bin/gcc-12\n" in result.stdout
    assert "/gone" not in result.stdout and "p:1: /gone does not exist" in result.stderr


def test_bad_input_is_one_line_and_status_2(root, tmp_path):
    (tmp_path / "zlib.policy").write_text("\nwr /a\n")
    result = cagework("policy", "--root", root, "--policy", "zlib.policy", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == 'cagework: zlib.policy:2: unknown verb "wr". Did you mean "rw"?\n'


@pytest.mark.parametrize(
    ("path", "state", "facts"),
    [
        ("/bin/gcc", "granted", ["through /bin, /usr/bin/gcc", "rule ro /usr/bin/gcc-12", "gcc-12, needed by gcc"]),
        ("/lib/libc", "granted", ["chain gcc -> gcc-12 -> libc"]),
        ("/src/new", "granted", ["rule rw /src", "cause contract"]),
        ("/usr/bin", "granted", ["rule list /"]),
        ("/usr/bin/other", "denied", ["provider other"]),
        ("/usr/bin/ldd", "denied", ["expected ambient.policy:"]),
        ("/etc/motd", "denied", ["no installed package owns it"]),
        ("/home/me", "absent", ["unless a policy line names it"]),
        ("/nowhere", "absent", ["nothing has this name"]),
    ],
)
def test_why(root, path, state, facts):
    result = cagework("why", path, "--root", root, "--dep", "gcc")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, f"{path}: {state}")
    assert all(fact in " ".join(result.stdout.split()) for fact in facts), result.stdout


def test_a_base_reads_nothing_of_the_host_through_a_link_out_of_the_root(tmp_path):
    job = derive(make(tmp_path, "bin/sh -> ../../../../../../../usr/bin/dash", "bin/env -> /usr/bin/env"), base="shell")
    assert job.notes == ("base shell: the root has no /bin/sh, so the base grants nothing",)


def test_a_base_with_a_truncated_program_is_an_error(tmp_path):
    shell = make(tmp_path, "bin/sh") / "bin/sh"
    shell.write_bytes((musl_root.build() / "bin/busybox").read_bytes()[:100])
    shell.chmod(0o755)
    assert "/bin/sh: " in refusal(tmp_path, base="shell")


def test_the_caged_service_answers_as_the_logic_does(root, client):
    assert client.derive(build(root, "gcc")) == derive(root, "gcc")
    with pytest.raises(BadInput, match="apt-get install absent"):
        client.derive(build(root, "absent"))
