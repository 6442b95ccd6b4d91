"""The output hash is what the manual says it is."""

from blake3 import blake3

from tests.support.builds import write

BASE = "cd /out; mkdir d; echo a >d/a; echo b >d.b; ln -s d/a l"


def test_the_hash_follows_its_definition(shell):
    entries = [(b"d", b"d"), (b"d.b", b"xb\n"), (b"d/a", b"fa\n"), (b"l", b"ld/a")]
    expected = blake3(b"".join(path + b"\0" + blake3(content).digest() for path, content in entries)).hexdigest()
    assert shell(f"{BASE}; chmod +x d.b").output_hash == f"b3:{expected}"


def test_names_kinds_execute_bits_targets_and_contents_count(shell):
    changes = [":", "mv d.b d.c", "rm d.b; mkdir d.b", "chmod +x d/a", "ln -sf d l", "echo >>d/a", "mkdir e", ": >e"]
    assert len({shell(f"{BASE}; {change}").output_hash for change in changes}) == len(changes)


def test_times_other_modes_and_order_do_not(shell):
    other = "cd /out; ln -s d/a l; echo b >d.b; mkdir -m 700 d; echo a >d/a; chmod 400 d/a; touch -d @5 d.b"
    assert shell(BASE).output_hash == shell(other).output_hash


def test_an_expectation_changes_the_verdict_and_not_the_hash(shell, outside):
    script = f"cat {write(outside / 'a', 'a')} >/out/a 2>&1 || true"
    without, expected = shell(script), shell(script, f"expect {outside}/*")
    assert (without.verdict, expected.verdict) == ("impure", "hermetic")
    assert without.output_hash == expected.output_hash
