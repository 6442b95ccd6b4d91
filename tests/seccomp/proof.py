"""Proves with z3 that a program equals its rules on every input.

The program is read from its bytes, with the kernel's own numbers, so that the proof shares no code with the compiler.
"""

import operator
import struct

import z3

from cage_svc.seccomp.rules import Call

COMPARE = {"==": operator.eq, "!=": operator.ne, "<": z3.ULT, "<=": z3.ULE, ">": z3.UGT, ">=": z3.UGE}
JUMPS = {0x15: operator.eq, 0x35: z3.UGE, 0x45: lambda held, k: held & k != 0}
KILL_PROCESS = 0x80000000

NUMBER, ARCH = z3.BitVecs("nr arch", 32)
POINTER, *ARGS = z3.BitVecs("ip arg0 arg1 arg2 arg3 arg4 arg5", 64)
WORDS = [NUMBER, ARCH, *(z3.Extract(low + 31, low, value) for value in (POINTER, *ARGS) for low in (0, 32))]


def word(value):
    return z3.BitVecVal(value, 32)


def of_program(raw):
    """The answer as a term. Each instruction is run once for each thing that the accumulator can hold there."""
    program = list(struct.iter_unpack("<HBBI", raw))

    def step(at, held):
        """`held` is an offset and a mask. The result is the states that can follow."""
        code, jt, jf, k = program[at]
        if code in JUMPS:
            return [(at + 1 + jt, held), (at + 1 + jf, held)]
        after = {0x06: [], 0x05: [(at + 1 + k, held)], 0x20: [(at + 1, (k, 0xFFFFFFFF))]}
        return (after | {0x54: [(at + 1, (held[0], held[1] & k))]})[code]

    states = [{(0, 0)}, *(set() for _ in program[1:])]
    for at in range(len(program)):
        for held in states[at]:
            for target, then in step(at, held):
                states[target].add(then)
    terms = {}
    for at, (code, _, _, k) in reversed(list(enumerate(program))):
        for held in states[at]:
            following = [terms[state] for state in step(at, held)]
            if code in JUMPS:
                terms[at, held] = z3.If(JUMPS[code](WORDS[held[0] // 4] & held[1], k), *following)
            else:
                terms[at, held] = following[0] if following else word(k)
    return terms[0, (0, 0)]


def holds(condition):
    each = [COMPARE[condition.op](ARGS[condition.arg] & condition.mask, value) for value in condition.values]
    return z3.Or(each) if condition.op == "==" else z3.And(each)


def of_rules(rules):
    alike = {}
    for number in rules.arch.numbers.values():
        alike.setdefault(rules.calls.get(number, ()), []).append(number)
    term = word(rules.unknown.action)
    for listed, numbers in alike.items():
        result = word(rules.default.action)
        for rule in reversed(listed):
            result = z3.If(z3.And([holds(condition) for condition in rule.conditions]), word(rule.action), result)
        term = z3.If(z3.Or([equals(number) for number in numbers]), result, term)
    foreign = rules.arch.audit != ARCH
    if rules.arch.name == "x86_64":
        foreign = z3.Or(foreign, z3.And(z3.UGE(NUMBER, 0x40000000), NUMBER != 0xFFFFFFFF))
    return z3.If(foreign, word(KILL_PROCESS), term)


def equals(number, made={}):  # noqa: B006 - building a term is slow, so each is kept
    if number not in made:
        made[number] = word(number) == NUMBER
    return made[number]


def of_layers(layers):
    """As the kernel combines stacked filters: the lowest signed action, and of equals the newest."""
    term, *newer = map(of_rules, layers)
    for other in newer:
        term = z3.If((term & 0xFFFF0000) < (other & 0xFFFF0000), term, other)
    return term


def find(formula):
    """A call that satisfies the formula, or None if it is proved that there is none."""
    solver = z3.SolverFor("QF_BV")
    solver.add(formula)
    result = solver.check()
    assert result != z3.unknown
    if result == z3.unsat:
        return None
    arch, number, *args = (solver.model().eval(each, True).as_long() for each in (ARCH, NUMBER, *ARGS))
    return Call(arch, number, tuple(args))


def counterexample(layers, raw):
    return find(of_layers(layers) != of_program(raw))
