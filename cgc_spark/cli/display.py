"""A command's summary as lines for people. --json has all of it."""

from typing import Any

_FOR_PROGRAMS = {
    "command", "started", "versions", "read", "fitted", "recipe", "splits", "confusion",
    "examples", "model",
}  # fmt: skip
_FRACTIONS = {"accuracy", "mean_class_accuracy", "mean_ap", "random_ap", "ap", "spread", "drift"}
# More concepts than this are a wall of text.
_MAX_ITEMS = 20


def readable(summary: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in _shown(summary).items():
        title = indent + key.replace("_", " ")
        if key in ("held_out", "last_run"):
            lines.append(f"{title}:\n{readable(value, indent + '  ')}")
        elif not isinstance(value, dict) or len(value) <= _MAX_ITEMS:
            lines.append(f"{title}: {_text(value, key in _FRACTIONS)}")
    return "\n".join(lines)


def _shown(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in _FOR_PROGRAMS and value not in (None, [], {})
    }


def _text(value: Any, fraction: bool) -> str:
    match value:
        case dict() if fraction:
            return ", ".join(f"{key} {_text(item, True)}" for key, item in value.items())
        case dict():
            items = _shown(value).items()
            return ", ".join(f"{key.replace('_', ' ')} {_text(item, False)}" for key, item in items)
        case list():
            return " ".join(_text(item, fraction) for item in value)
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.1%}" if fraction else f"{value:,.2f}"
    return str(value)
