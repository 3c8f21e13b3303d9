"""The table of timings, as the command prints it."""

from importlib.metadata import version

import pandas as pd
from tabulate import tabulate

_COLUMNS = {
    "seconds": ("seconds", "{:.3f}"),
    "plain_seconds": ("plain", "{:.3f}"),
    "times_as_fast": ("times as fast", "{:.1f}"),
    "peak_gb": ("peak GB", "{:.2f}"),
    "plain_peak_gb": ("plain", "{:.2f}"),
    "repeats": ("repeats", "{}"),
    "plain_repeats": ("plain", "{}"),
}


def as_text(table: pd.DataFrame) -> str:
    """The figures, with what each row does and how it was timed."""
    cells = [
        [row["name"], row["precision"], row["device"]]
        + [
            "-" if pd.isna(row[column]) else form.format(row[column])
            for column, (_, form) in _COLUMNS.items()
        ]
        for row in table.to_dict("records")
    ]
    headers = ["", "precision", "device", *(header for header, _ in _COLUMNS.values())]
    groups = table.groupby(["work", "baseline"], sort=False)["name"].unique()
    return "\n".join(
        [
            tabulate(cells, headers, tablefmt="github", disable_numparse=True),
            "",
            f"All inputs are synthetic. Threads: {table['threads'].max()}; torch {version('torch')}.",
            "Times are medians after a warm-up. Plain networks run in float32.",
            "Peak memory is the whole process's or, on a GPU, that of its tensors there.",
            *(
                f"{', '.join(names)}: {work}. Plain: {baseline}."
                for (work, baseline), names in groups.items()
            ),
        ]
    )
