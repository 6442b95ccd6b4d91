"""From a file's name to the run that it tells."""

import json
import sys
from typing import Any

from cagework_core.errors import BadInput
from cagework_core.text import show
from verdict_svc.formats.hammerd import MAX_BYTES
from verdict_svc.saved import evidence_file, hammerd_line
from verdict_svc.saved.fields import Fields
from verdict_svc.saved.run import SavedRun


def load(path: str) -> SavedRun:
    name = "standard input" if path == "-" else show(path)
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            return _parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = "more follows the first run: give one run a file" if error.msg == "Extra data" else error.msg
        raise BadInput(f"{name}:{error.lineno}: not one JSON document: {cause}, at column {error.colno}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: not UTF-8 text") from None
    except RecursionError:
        raise BadInput(f"{name}: nested too deeply to be evidence") from None
    except ValueError as error:  # Ours, and a number of thousands of digits.
        raise BadInput(f"{name}: {error}") from None


def _parse(data: bytes) -> SavedRun:
    if len(data) > MAX_BYTES:
        raise BadInput(f"larger than the limit of {MAX_BYTES:,} bytes")
    if not data.strip():
        raise BadInput("it is empty")
    document = Fields(json.loads(data.decode("utf-8-sig"), object_pairs_hook=_without_repeats))
    if evidence_file.KEY in document:
        return evidence_file.load(document)
    if hammerd_line.KEY in document:
        return hammerd_line.load(document)
    raise BadInput("neither a file from `cagework check --evidence` nor a line from `--format hammerd`")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers differ on which of two values holds, so a file that has both shows nothing."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise BadInput(f'"{show(key[:40])}" is given twice in one object')
        content[key] = value
    return content
