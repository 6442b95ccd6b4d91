"""Reading a hammerd line. It tells the denials and the count, and nothing of the cage."""

from collections import Counter

from cagework_core.values.evidence import Denial, Evidence, Gap, Outcome
from cagework_core.values.report import Case, Verdict
from verdict_svc.completeness import Doubt
from verdict_svc.formats import hammerd
from verdict_svc.saved.fields import Fields
from verdict_svc.saved.run import SavedRun

KEY = "estado"
_STATES = {state.lower(): verdict for verdict, state in hammerd.STATES.items()}
_NOTE = "A hammerd line does not say what its run was granted. `cagework check --evidence` saves that too."
_AGAIN = "Run `cagework check` again."


def load(line: Fields) -> SavedRun:
    state, entries = line.choice(KEY, _STATES), line.objects("denials")
    counts = Counter(map(_denial, entries))
    denials = tuple(denial._replace(count=times) for denial, times in counts.items())
    canary, counted = line.get("canario_visto", bool), line.optional("contador_kernel", int)
    evidence = Evidence(Gap.NONE, "", canary, counted, len(entries) + canary, denials)
    # The line has an exit status only if the build failed.
    case = Case(evidence, Outcome(True, exit_status=line.optional("exit_status", int) or 0), notes=(_NOTE,))
    if state is Verdict.NO_EVIDENCE:
        doubt = Doubt("the line says that there was no evidence, or that the build failed", _AGAIN)
        return SavedRun(case._replace(outcome=None), doubt=doubt)
    if canary and counted is not None and counted != evidence.records:
        reason = f"the line's denials ({len(entries):,}) and its canary do not add up to its count ({counted:,})"
        return SavedRun(case, doubt=Doubt(reason, _AGAIN))
    unexplained = state is Verdict.IMPURE and not entries
    return SavedRun(case, unconfirmed=unexplained or line.optional("confirmed", bool) is False)


def _denial(entry: Fields) -> Denial:
    blockers = tuple(blocker.strip() for blocker in entry.get("blockers", str).split(","))
    path = entry.hex("path_hex") if "path_hex" in entry else (entry.optional("path", str) or "").encode()
    programs = tuple(program.encode() for program in entry.texts("programs")) if "programs" in entry else ()
    return Denial(entry.path("path", path), blockers, 1, programs, entry.optional("peer", str) or "")
