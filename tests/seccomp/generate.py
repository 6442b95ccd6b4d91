"""Seeded random policies, and the calls most likely to show a fault in their programs."""

from cage_svc.seccomp import actions
from cage_svc.seccomp.arch import ARCHES, NO_CALL, X32_BIT
from cage_svc.seccomp.language import closed
from cage_svc.seccomp.rules import ARGUMENTS, OPERATORS, QUAD, WORD, Call, Condition, Rule
from cagework_core.values.policy import Source
from tests.seccomp import libseccomp

ACTIONS = [*actions.BY_WORD.values(), actions.ERRNO | 1, actions.ERRNO | 38]
EDGES = [0, 1, 2, 3, 7, 8, 0x7FFFFFFF, 0x80000000, WORD - 1, WORD, WORD + 1, WORD + 2, 5 << 32 | 3, QUAD - 1, QUAD]
MASKS = [WORD, WORD, QUAD, QUAD, 1, 8, 0xF, 0xF0, 0x505, 0xFFFF, 1 << 63, 3 << 31, WORD << 32, 0xFF000000FF]


def value(random):
    return random.choice([random.choice(EDGES), random.randrange(12), random.getrandbits(random.choice([12, 32, 64]))])


def condition(random, args):
    mask, op = random.choice(MASKS), random.choice(list(OPERATORS))
    count = random.choice([1, 1, 2, 6]) if op in ("==", "!=") else 1
    return Condition(random.randrange(args), mask, op, tuple(value(random) & mask for _ in range(count)))


def rule_set(random, arch, plain=40, conditional=4, rules=5, answers=None):
    """At most so many calls without and with conditions, and so many rules for each of the latter."""
    answers = answers or random.sample(ACTIONS, random.randint(2, 4))

    def rule(conditions=()):
        return Rule(random.choice(answers), tuple(conditions), Source("random"))

    def conditions(args, narrow):
        """In a long list, a broad rule would soon hide all those after it."""
        if narrow:
            yield Condition(random.randrange(args), WORD, "==", (random.randrange(2000),))
        yield from (condition(random, args) for _ in range(random.choice([1, 1, 1, 2, 2, 3])))

    numbers = sorted(arch.numbers.values())
    pool = numbers[random.choice([0, 0, max(0, len(numbers) - 2 * (plain + conditional))]) :]
    calls = {number: (rule(),) for number in random.choices(pool, k=random.randint(0, plain))}
    for number in random.choices(pool, k=random.randint((conditional + 1) // 2, conditional)):
        args = random.choice([1, 2, ARGUMENTS])
        count = random.randint(1, rules)
        calls[number] = tuple(rule(conditions(args, count > 40)) for _ in range(count)) + calls.get(number, ())
    return closed(arch)._replace(calls=calls, default=rule(), unknown=rule())


def probes(random, layers, tries=6):
    """Every number, the odd ones, and for each rule arguments on and beside the edges of its conditions."""
    arch = layers[0].arch
    for number in [*range(480), X32_BIT - 1, X32_BIT, X32_BIT + 1, 1 << 31, NO_CALL - 1, NO_CALL]:
        yield Call(arch.audit, number)
        listed = [rule for layer in layers for rule in layer.calls.get(number, ()) if rule.conditions]
        for rule in listed * tries:
            args = [value(random) for _ in range(ARGUMENTS)]
            for arg, mask, _, values in (*random.choice(listed).conditions, *rule.conditions[::-1]):
                near = random.choice(values) + random.choice([0, 0, 0, 1, -1, 1 << 32, -1 << 32])
                args[arg] = near & mask | args[arg] & ~mask
            yield Call(arch.audit, number, tuple(args))
    for audit in 0, 0x40000003, *(other.audit for other in ARCHES.values()):
        yield Call(audit, 1)


def oci_profile(random, arch):
    """A profile whose meaning the format settles: the rules of one call share an action, or exclude each other."""
    known = [name for name in sorted(arch.numbers) if libseccomp.knows(name, arch)]
    names = random.sample(known, random.choice([1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 128, 200, len(known)]))
    kinds = [{"action": f"SCMP_ACT_{word}"} for word in ("ALLOW", "LOG", "TRAP", "KILL", "KILL_PROCESS", "ERRNO")]
    kinds += [{"action": "SCMP_ACT_ERRNO", "errnoRet": number} for number in (13, 38)]
    default, *answers = random.sample(kinds, random.choice([2, 2, 3, 6]))

    def test(index, ops):
        op = random.choice(ops)
        first = random.choice(MASKS) if op == "MASKED_EQ" else value(random)
        return {"index": index, "op": f"SCMP_CMP_{op}", "value": first, "valueTwo": value(random)}

    entries = []
    conditional = random.choice([0, 0, 1, 3, 10, 60])
    for name in names[:conditional]:
        kind, shape = random.choice(answers), random.randrange(4)
        if shape == 0:
            every = ["EQ", "NE", "LT", "LE", "GT", "GE", "MASKED_EQ"]
            rules = [(kind, [test(index, every) for index in random.sample(range(6), random.randint(1, 3))])]
        elif shape == 1:
            rules = [(kind, [test(1, ["EQ"])]) for _ in range(random.choice([2, 5, 30]))]
        elif shape == 2:
            firsts = {first["value"]: first for first in (test(0, ["EQ"]) for _ in range(4))}
            rules = [(random.choice(answers), [first, test(2, ["EQ", "NE"])]) for first in firsts.values()]
        else:
            rules = [(kind, [test(index, ["EQ", "MASKED_EQ"]) for index in random.sample(range(3), 2)]) for _ in "abc"]
        entries += [{"names": [name], "args": args} | kind for kind, args in rules]
    entries += [{"names": [name]} | random.choice(answers) for name in names[conditional:]]
    entries += [{"names": [name]} | random.choice(answers) for name in random.sample(names, len(names) // 8)]
    random.shuffle(entries)
    return {"defaultAction": default["action"], "defaultErrnoRet": default.get("errnoRet"), "syscalls": entries}
