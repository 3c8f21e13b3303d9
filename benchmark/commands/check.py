"""`lubench check`: the contract of a method, as named checks on a few seconds of generated data."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..base.errors import Declined, UserError, explain, place_of
from ..base.hardware import computing_with
from ..models.component import ComponentSpec
from ..models.family import Family
from ..models.registry import load_registry
from ..tasks.checking import Skipped, with_settings
from ..tasks.task import find_task

#: Settings that make a fit brief, for a method that has them.
_BRIEF = {"epochs": 1, "members": 2, "gammas": (1.0, 100.0), "epsilons": (1e-3,)}


def check(
    method: str | type,
    *,
    plugins: Sequence[str | Path | type] = (),
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """For each `check` and kind of `data`, a `result` of passed, failed or skipped, and its `reason`."""
    registry, _ = load_registry([*plugins, *[method] * isinstance(method, type)])
    choice = ComponentSpec(
        registry.method(method if isinstance(method, str) else vars(method)["name"], "lubench check"), {}
    )
    if issubclass(choice.cls, Family):
        raise UserError(
            f"{method} stands for several methods: {', '.join(m.name for m in choice.cls.members)}"
        )
    choice.update(settings or {}, "--set")
    choice = with_settings(choice, _BRIEF)
    choice.validate(choice.cls.name)
    rows = []
    with computing_with(1):
        suites = find_task(choice.cls.task).checks(choice)
        for kind, checks in suites.items():
            rows += [(name, kind, *_outcome(each, registry.files)) for name, each in checks.items()]
    table = pd.DataFrame(rows, columns=["check", "data", "result", "reason"])
    if not (table["result"] != "skipped").any():
        table.loc[0, ["result", "reason"]] = "failed", f"nothing could be checked: {table['reason'][0]}"
    return table


def _outcome(run: Callable[[], object], files: list[Path]) -> tuple[str, str]:
    try:
        run()
    except Declined as error:
        return "skipped", f"it declines: {error}"
    except Skipped as error:
        return "skipped", str(error)
    except Exception as error:
        frames = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
        places = [f" ({place_of(error, str(file))})" for file in files if str(file) in frames]
        return "failed", explain(error) + "".join(places)
    return "passed", ""
