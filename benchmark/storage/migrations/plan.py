"""The plan.json of earlier releases."""

from typing import Any

#: Format 1 has no flags, and says these things at the start of a note.
_FLAGS = {
    "Synthetic data:": "synthetic",
    "Derived labels:": "derived",
    "Incomplete copy:": "incomplete",
    "Variant:": "thinned-truth",
    "This count is not reached:": "too-few-raters",
}


def upgraded_plan(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a plan.json, with all that today's has."""
    if "anchors" in content:
        content["baselines"] = content.pop("anchors")
    if "over" not in content:
        # Its marks may be published, so it keeps the test that made them.
        is_categorical = any(entry.get("task") == "categorical" for entry in content["entries"])
        content["over"] = "speakers" if is_categorical else "seeds"
    if "reduced" in content:
        return content
    for section in content["sections"]:
        notes = section["notes"]
        section["flags"] = [
            flag for note in notes for start, flag in _FLAGS.items() if note.startswith(start)
        ]
    about = {label: {"name": label, "base": label} for label in content["methods"]} | content.get("about", {})
    about = {label: each | {"reduced": "reduced" in each.get("budget", "")} for label, each in about.items()}
    return {"axes": []} | content | {"about": about, "reduced": "reduced" in content["description"]}
