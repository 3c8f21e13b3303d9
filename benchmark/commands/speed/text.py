"""The table of timings, as the command prints it."""

from importlib.metadata import version

import pandas as pd
from tabulate import tabulate

from .commands import COMMANDS

_COLUMNS = {
    "seconds": ("seconds", "{:.4f}"),
    "plain_seconds": ("plain", "{:.4f}"),
    "times_as_fast": ("times as fast", "{:.1f}"),
    "peak_gb": ("peak GB", "{:.2f}"),
    "plain_peak_gb": ("plain", "{:.2f}"),
    "repeats": ("repeats", "{:.0f}"),
    "plain_repeats": ("plain", "{:.0f}"),
}


def as_text(table: pd.DataFrame) -> str:
    """The figures, with what each row does and how it was timed."""
    compared = "plain_seconds" in table
    columns = {name: style for name, style in _COLUMNS.items() if name in table}
    cells = [
        [row["name"], row["precision"], row["device"]]
        + ["-" if pd.isna(row[column]) else form.format(row[column]) for column, (_, form) in columns.items()]
        for row in table.to_dict("records")
    ]
    headers = ["", "precision", "device", *(header for header, _ in columns.values())]
    lines = [
        tabulate(cells, headers, tablefmt="github", disable_numparse=True),
        "",
        f"All inputs are synthetic. Threads: {table['threads'].max()}; torch {version('torch')}.",
        "Times are medians after a warm-up." + (" Plain networks run in float32." if compared else ""),
        "Peak memory is the whole process's or, on a GPU, that of its tensors there.",
    ]
    for (work, baseline), names in table.groupby(["work", "baseline"], sort=False)["name"].unique().items():
        lines.append(
            f"{', '.join(names)}: {work}." + (f" Plain: {baseline}." if compared and baseline else "")
        )
    is_command = table["name"].isin(COMMANDS)
    if is_command.any():
        lines.append(
            "Whole commands use their default jobs and threads. Their memory is the largest process's."
        )
    if not (compared or is_command.all()):
        lines.append(
            "The plain baselines are not installed with lubench. To time them too, run `pip install -e .` "
            "in a clone of its repository, and repeat this command."
        )
    return "\n".join(lines)
