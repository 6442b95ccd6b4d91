"""Seeded random policies, against the plain evaluator and against libseccomp."""

import json
from itertools import combinations, pairwise
from random import Random

import pytest

from cage_svc.seccomp import actions, bpf
from cage_svc.seccomp.arch import ARCHES, X86_64
from cage_svc.seccomp.compiler import compile_rules, layers_of
from cage_svc.seccomp.graph import Graph
from cage_svc.seccomp.rules import Call, decide_all
from cage_svc.seccomp.search import Chain, Range, fewest_tests, search_tree, shallow_chains
from cage_svc.seccomp.simulate import simulate
from tests.seccomp import fuzz, generate, libseccomp
from tests.seccomp.helpers import PODMAN, oci, policy, program_of

each_arch = pytest.mark.parametrize("arch", ARCHES.values(), ids=list(ARCHES))


def check_against_the_evaluator(random, layers, tries=6):
    program = compile_rules(layers)
    for call in generate.probes(random, layers, tries):
        outcome = simulate(program, call)
        assert outcome.action == decide_all(layers, call).action, call
        if not any(rule.conditions for layer in layers for rule in layer.calls.get(call.number, ())):
            assert outcome.cached == (outcome.action == actions.ALLOW), call
    return program


@each_arch
def test_programs_agree_with_the_evaluator(arch):
    for seed in range(60):
        random = Random(seed)
        layers = [generate.rule_set(random, arch, rules=random.choice([3, 8, 40])) for _ in range(1 + seed % 2)]
        check_against_the_evaluator(random, layers, tries=3)


@each_arch
@pytest.mark.parametrize(("conditional", "rules"), [(250, 6), (3, 250)], ids=["many calls", "many rules"])
def test_programs_far_beyond_one_jump_agree_with_the_evaluator(arch, conditional, rules):
    lengths = []
    for seed in range(3):
        random = Random(seed)
        layer = generate.rule_set(random, arch, plain=150, conditional=conditional, rules=rules)
        lengths.append(len(check_against_the_evaluator(random, [layer], tries=1)))
    assert max(lengths) > 4 * bpf.MAX_JUMP


def test_every_distance_around_the_reach_of_a_jump():
    for count in range(245, 262):
        values = ", ".join(str(2 * value) for value in range(1, count))
        chosen = policy(f"allow read if arg0 in {values}", "log write if arg0 == 1", "trap ioctl if arg0 == 1")
        check_against_the_evaluator(Random(count), layers_of(chosen, X86_64))


def check_against_libseccomp(random, profile, arch):
    layers = layers_of(oci(profile), arch)
    ours = compile_rules(layers)
    linear, tree = (
        libseccomp.in_our_subset(libseccomp.compile_oci(profile, arch, mode))
        for mode in (libseccomp.LINEAR, libseccomp.TREE)
    )
    for call in generate.probes(random, layers, tries=2):
        assert simulate(ours, call).action == simulate(tree, call).action, call
        if any(call.args):
            assert simulate(ours, call).action == simulate(linear, call).action, call
    assert len(ours) <= len(tree)
    assert bpf.worst_path(ours) <= bpf.worst_path(tree)
    return len(ours)


@each_arch
def test_programs_agree_with_libseccomp_and_are_no_longer_or_deeper(arch):
    randoms = map(Random, range(50))
    lengths = [check_against_libseccomp(random, generate.oci_profile(random, arch), arch) for random in randoms]
    assert max(lengths) > 3 * bpf.MAX_JUMP


@each_arch
def test_podman_agrees_with_libseccomp_in_75_instructions(arch):
    profile = json.loads(PODMAN.read_text())
    assert len(program_of(oci(profile), arch)) <= 75
    for entry in profile["syscalls"]:
        entry["names"] = [name for name in entry["names"] if libseccomp.knows(name, arch)] or ["socketcall"]
    check_against_libseccomp(Random(0), profile, arch)


def test_a_call_stays_cached_when_its_conditions_change_nothing():
    lines = ["allow read if arg0 < 3", "allow read if arg0 >= 3", "allow write", "allow write if arg0 == 1"]
    program = program_of(policy(*lines, "allow close if arg0 < 3"))
    cached = [simulate(program, Call(X86_64.audit, X86_64.numbers[name])).cached for name in ("read", "write", "close")]
    assert cached == [True, True, False]


def test_the_fuzz_target_accepts_its_seeds_and_survives_their_mutations():
    random = Random(0)
    outcomes = set()
    for seed in fuzz.seeds():
        assert fuzz.check(seed)
        for at in random.sample(range(len(seed)), 20):
            outcomes.add(fuzz.check(seed[:at] + random.randbytes(1) + seed[at + 1 :]))
    assert outcomes == {True, False}


def every_cut(ranges):
    """All ways to cut ranges into chains that have their common target first or second, and last."""
    for count in range(len(ranges)):
        for cuts in combinations(range(1, len(ranges)), count):
            pieces = [ranges[start:end] for start, end in pairwise([0, *cuts, len(ranges)])]
            chains = [Chain(piece, piece[-1].target) for piece in pieces]
            if all(each.single or each.target == common for piece, common in chains for each in piece) and all(
                common in [each.target for each in piece[:2]] for piece, common in chains
            ):
                yield chains


def test_the_chosen_trees_are_the_best_of_all():
    for random in map(Random, range(150)):
        graph = Graph()
        targets = [graph.ret(action) for action in generate.ACTIONS[:3]]
        targets.append(graph.add(bpf.LOAD, 16, graph.add(bpf.JEQ, 99, *targets[:2])))
        ranges = []
        for start in range(random.randint(2, 9)):
            others = [target for target in targets if not ranges or target != ranges[-1].target]
            ranges.append(Range(start, random.choice(others), random.random() < 0.7))

        def measure(chains, graph=graph):
            tests = len(chains) - 1 + sum(each.target != common for piece, common in chains for each in piece)
            return graph.heights[search_tree(graph, chains)], tests

        possible = [measure(chains) for chains in every_cut(ranges)]
        fewest = min(tests for _, tests in possible)
        assert measure(fewest_tests(ranges))[1] == fewest
        for allowance in fewest, fewest + 1, 99:
            best = min(each for each in possible if each[1] <= allowance)
            assert measure(shallow_chains(graph, ranges, allowance)) == best
