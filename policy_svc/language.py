"""The parser of policy text. It looks at no file: paths stay as they were written."""

import re
from collections.abc import Callable

from cagework_core.errors import BadInput
from cagework_core.text import show, suggest
from cagework_core.values.build import Document
from cagework_core.values.policy import Access, Expectation, Grant, Limit, Network, Source
from policy_svc.documents import BOM, refuse_nul

MAX_RULES = 1_000_000
MAX_LINES = 4 * MAX_RULES
MAX_PATH = 4095
RESOURCES = (
    *("as", "core", "cpu", "data", "fsize", "memlock", "msgqueue", "nice", "nofile", "nproc", "rss", "rtprio"),
    *("rttime", "sigpending", "stack"),
)

_MAX_WHY = 400
_ACCESSES = {"ro": Access.RO, "rw": Access.RW, "list": Access.LIST}
_NETWORKS = {"none": Network.NONE, "loopback": Network.LOOPBACK, "host": Network.HOST}
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_ESCAPES = {b"\\": b"\\", b'"': b'"', b"n": b"\n", b"t": b"\t", b"r": b"\r"}
_PEER = rb"@.*|pid [0-9*?]+|(?:[0-9.*?]*|\[[][0-9a-fA-F:.*?]+\]):[0-9*?]+"


class Rules:
    """What one document says."""

    def __init__(self) -> None:
        self.grants: list[Grant] = []
        self.expectations: list[Expectation] = []
        self.syscalls: list[Source] = []
        self.limits: list[Limit] = []
        self.needs: list[str] = []
        self.network: tuple[Network, str] | None = None  # This and the next come with their origin.
        self.profile: tuple[bytes, str] | None = None


def parse(document: Document) -> Rules:
    name = document.name or "policy"
    document = document._replace(name=name if name.isprintable() else show(name))
    refuse_nul(document)
    rules, why, after_rule = Rules(), "", False
    for number, raw in enumerate(_lines(document), 1):
        line = raw.removeprefix(BOM).strip()  # On any line, since files are joined with `cat`.
        if not line:
            why = ""
        elif line.startswith(b"#") and not is_expectation(line[1:]):
            why = f"{'' if after_rule else why} {show(line[:_MAX_WHY].lstrip(b'#').strip())}".strip()[:_MAX_WHY]
            after_rule = False
        else:
            origin, after_rule = f"{document.name}:{number}", True
            try:
                _add(rules, line.removeprefix(b"#"), why, origin)
            except BadInput as error:
                raise BadInput(f"{origin}: {error}") from None
    return rules


def expectation(pattern: bytes, why: str, origin: str) -> Expectation:
    if not re.fullmatch(_PEER, pattern, re.DOTALL):
        _check_path(pattern, 'an absolute path, or a peer such as "127.0.0.1:53"')
    return Expectation(pattern, why, origin)


def _lines(document: Document) -> list[bytes]:
    if max(document.content.count(b"\n"), document.content.count(b"\r")) <= MAX_LINES:
        lines = document.content.splitlines()
        if len(lines) <= MAX_RULES or sum(line.lstrip()[:1] not in b"#" for line in lines) <= MAX_RULES:
            return lines
    raise BadInput(f"{document.name}: more than the limit of {MAX_RULES:,} rules or {MAX_LINES:,} lines")


def is_expectation(comment: bytes) -> bool:
    """Prose that starts with the word "expect" stays a comment."""
    words = comment.split(None, 1)
    if len(words) < 2 or words[0].lower() != b"expect":
        return False
    return words[1].startswith((b"/", b'"/', b'"@')) or bool(re.fullmatch(_PEER, words[1].strip(b'"')))


def _add(rules: Rules, line: bytes, why: str, origin: str) -> None:
    word, *rest = line.split(None, 1)
    verb = show(word[:40].lower())
    if verb not in _ACCESSES and verb not in _VERBS and verb != "expect":
        advice = ' Start the line with "ro", "rw" or "list".' if verb.startswith("/") else ""
        raise BadInput(f'unknown verb "{show(word[:40])}".{advice or suggest(verb, [*_ACCESSES, "expect", *_VERBS])}')
    if not rest:
        raise BadInput(f'"{verb}" needs {"a path" if verb in _ACCESSES else "something"} after it')
    if verb in _ACCESSES:
        rules.grants.append(Grant(_ACCESSES[verb], (_check_path(_unquote(rest[0]), "an absolute path"),), why, origin))
    elif verb == "expect":
        rules.expectations.append(expectation(_unquote(rest[0]), why, origin))
    else:
        _VERBS[verb](rules, rest[0], origin)


def _check_path(path: bytes, wanted: str) -> bytes:
    if len(path) > MAX_PATH:
        raise BadInput(f"a path is longer than the limit of {MAX_PATH} bytes")
    if not path.startswith(b"/"):
        raise BadInput(f'"{show(path)}" is not {wanted}')
    if b"\0" in path:
        raise BadInput("a path cannot hold a NUL byte")
    return path


def _unquote(argument: bytes) -> bytes:
    if not argument.startswith(b'"'):
        return argument
    if not re.fullmatch(rb'"(?:[^"\\]|\\.)*"', argument):
        raise BadInput("a quoted path must end with its closing quote, at the end of the line")
    return re.sub(rb"\\(x[0-9a-fA-F]{2}|.)", _unescape, argument[1:-1])


def _unescape(match: re.Match[bytes]) -> bytes:
    if len(match[1]) == 3:
        return bytes([int(match[1][1:], 16)])
    if match[1] not in _ESCAPES:
        raise BadInput(f'unknown escape "\\{show(match[1])}". In quotes, write a backslash twice.')
    return _ESCAPES[match[1]]


def _words(argument: bytes) -> list[str]:
    """Where no path can stand, a comment may follow."""
    return [show(word) for word in argument.partition(b"#")[0].lower().split()]


def _choice(kind: str, word: str, known: tuple[str, ...]) -> str:
    if word not in known:
        raise BadInput(f'unknown {kind} "{word[:40]}".{suggest(word[:40], known) or " Use " + ", ".join(known) + "."}')
    return word


def _network(rules: Rules, argument: bytes, origin: str) -> None:
    network = _NETWORKS[_choice("network", " ".join(_words(argument)), tuple(_NETWORKS))]
    if rules.network and rules.network[0] != network:
        raise BadInput(f'this "network" line contradicts {rules.network[1]}')
    rules.network = network, origin


def _limit(rules: Rules, argument: bytes, origin: str) -> None:
    match = re.fullmatch(r"(\S+) ([0-9]{1,20})([kmg]?)", " ".join(_words(argument)))
    if not match or (value := int(match[2]) * _UNITS[match[3]]) >= 1 << 63:
        raise BadInput('a limit is a resource and a whole number below 2^63, such as "limit nofile 64"')
    rules.limits.append(Limit(_choice("resource", match[1], RESOURCES), value))


def _needs(rules: Rules, argument: bytes, origin: str) -> None:
    rules.needs += _words(argument.replace(b",", b" "))


def _syscall(rules: Rules, argument: bytes, origin: str) -> None:
    rules.syscalls.append(Source(argument.decode(errors="replace"), origin))


def _profile(rules: Rules, argument: bytes, origin: str) -> None:
    name = _unquote(argument)
    if b"\0" in name:
        raise BadInput("a path cannot hold a NUL byte")
    if rules.profile and rules.profile[0] != name:
        raise BadInput(f"a policy starts from one profile, and {rules.profile[1]} names another")
    rules.profile = name, origin


_VERBS: dict[str, Callable[[Rules, bytes, str], None]] = {
    "network": _network,
    "limit": _limit,
    "needs": _needs,
    "syscall": _syscall,
    "profile": _profile,
}
