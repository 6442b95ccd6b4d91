"""Reports on a build that nobody judged."""

from cagework_core.values.evidence import Outcome


def reason(outcome: Outcome) -> str:
    if not outcome.started:
        return f"the command never started: {outcome.failure}"
    if outcome.timed_out:
        return "the build ran out of time"
    return f"the build failed with status {outcome.exit_status}" if outcome.exit_status else ""


def outcome_fields(outcome: Outcome) -> dict[str, object]:
    return {
        "exit_status": outcome.exit_status,
        "reason": reason(outcome),
        "output_hash": outcome.output_hash,
        "notes": outcome.notes,
    }


def describe(title: str, outcome: Outcome) -> list[str]:
    lines = [f"{title}: {reason(outcome) or 'the build succeeded'}"]
    lines += [f"  output {outcome.output_hash}"] if outcome.output_hash else []
    return lines + [f"  note: {note}" for note in outcome.notes]
