"""Adding declarations to a recipe or a debian/control, and leaving every other byte as it is."""

import re
from collections.abc import Iterable

from cagework_core.errors import BadInput
from cagework_core.text import show
from cagework_core.values.build import Document
from policy_svc import recipe
from policy_svc.documents import BOM, read_document, text_of


def with_declarations(path: bytes, names: Iterable[str]) -> tuple[bytes, bytes]:
    document = read_document(path, limit=recipe.MAX_BYTES)
    text = text_of(document)
    content = (line for line in text.splitlines() if line.strip()[:1] not in ("", "#"))
    is_control = re.match(r"[\w-]+[ \t]*:", next(content, ""))  # No TOML starts so.
    plain = re.sub(r"\r\n?", "\n", text)
    edited = (_add_to_control if is_control else _add_to_recipe)(document, plain, list(dict.fromkeys(names)))
    mark = BOM if document.content.startswith(BOM) else b""
    return document.content, mark + _with_line_ends(text, edited).encode()


def _add_to_recipe(document: Document, text: str, names: list[str]) -> str:
    import tomlkit

    declared = recipe.deps_of(document)
    if not (names := [name for name in names if name.encode() not in declared]):
        return text
    data = tomlkit.parse(text)
    if "deps" not in data:
        # As text, since tomlkit would put the table before the comments that end the file, or change its spacing.
        gap = "" if not text.strip() or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        return text + gap + tomlkit.dumps({"deps": {"build": names}})
    deps = data["deps"]
    if "build" in deps:
        deps["build"].extend(names)
    else:
        deps["build"] = names
    edited = tomlkit.dumps(data)
    if recipe.deps_of(document._replace(content=edited.encode())) != (*declared, *map(str.encode, names)):
        raise BadInput(f"{document.name}: cannot edit this layout. Add to [deps] build: {show(', '.join(names))}")
    return edited


def _add_to_control(document: Document, text: str, names: list[str]) -> str:
    from policy_svc.control import FIELDS, source_fields

    fields = source_fields(document)
    groups = (group.strip().lower() for name in FIELDS if name in fields for group in fields[name].value.split(","))
    # A name with a restriction or an alternative did not bring the package, or it would not be asked for.
    declared = {
        group.partition("(")[0].strip() for group in groups if not re.search(r"[|\[]|<[^<=]", group.replace("<<", ""))
    }
    if not (names := [name for name in names if name not in declared]):
        return text
    lines = text.split("\n")
    if not (field := fields.get(FIELDS[0])):
        lines.insert(max(field.last for field in fields.values()) + 1, f"Build-Depends: {', '.join(names)}")
        return "\n".join(lines)

    last = lines[field.last].rstrip()
    trailing = "," if last.endswith(",") else ""
    joined = last if trailing or not field.value.strip() else f"{last},"
    if field.first == field.last:
        lines[field.last] = f"{joined} {', '.join(names)}{trailing}"
    else:
        indent = last[: len(last) - len(last.lstrip())]
        lines[field.last] = lines[field.last] if trailing else joined
        lines.insert(field.last + 1, ",\n".join(indent + name for name in names) + trailing)
    return "\n".join(lines)


def _with_line_ends(old: str, edited: str) -> str:
    """The lines before and after the change keep their own ends. New lines end as their neighbour does."""
    parts = re.split(r"(\r\n|\r|\n)", old)
    old_lines, ends, lines = parts[::2], parts[1::2], edited.split("\n")
    same = next((at for at, (a, b) in enumerate(zip(old_lines, lines, strict=False)) if a != b), len(ends))
    same = min(same, len(ends))
    added = [ends[max(same - 1, 0)] if ends else "\n"] * (len(lines) - len(old_lines))
    new_ends = [*(ends[:same] + added + ends[same:])[: len(lines) - 1], ""]
    return "".join(map(str.__add__, lines, new_ends, strict=True))
