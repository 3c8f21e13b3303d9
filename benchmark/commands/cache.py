"""`lubench cache`: the size of the cache, and removing what has not been used lately."""

import time

import pandas as pd
from rich.filesize import decimal
from tabulate import tabulate

from ..base.cache_contents import cache_contents
from ..base.errors import UserError
from ..base.files import cache_folder
from ..base.progress import plural
from ..base.shards import creating

_FIGURES = ["files", "bytes", "unused_bytes", "removed_bytes"]


def cache(*, prune: bool = False, days: int = 30) -> pd.DataFrame:
    """The size of each part of the cache. With `prune`, first remove what was not used for `days` days.

    The columns are `part`, `files`, `bytes`, `unused_bytes` and `removed_bytes`. For example,
    `lubench.cache(prune=True)["removed_bytes"].sum()` is the room that pruning made.
    """
    if not days >= 1:
        raise UserError(
            f"days must be at least 1, not {days}: a running command may need what it used today. "
            f"To empty the cache, delete {cache_folder()} when no command is running."
        )
    root, since, rows = cache_folder(), time.time() - days * 86_400, []
    for item in cache_contents(root):
        unused = item.used < since
        if prune and unused:
            with creating(root):
                if item.remove(since):
                    rows.append((item.part, 0, 0, 0, item.size))
                    continue
            unused = False
        rows.append((item.part, item.files, item.size, item.size if unused else 0, 0))
    table = pd.DataFrame(rows, columns=["part", *_FIGURES]).astype(dict.fromkeys(_FIGURES, "int64"))
    return table.groupby("part", as_index=False).sum()


def as_text(table: pd.DataFrame, pruned: bool, days: int) -> str:
    """The result of `cache`, for a terminal."""
    if table.empty:
        return f"The cache at {cache_folder()} is empty."
    column, title = ("removed_bytes", "removed") if pruned else ("unused_bytes", "unused")
    total = table[_FIGURES].sum()
    rows = [
        (part, f"{row['files']:,}", decimal(int(row["bytes"])), decimal(int(row[column])))
        for part, row in [*table.set_index("part").iterrows(), ("all", total)]
    ]
    header, sides = ["part", "files", "size", title], ["left", "right", "right", "right"]
    blocks = [f"Cache: {cache_folder()}", tabulate(rows, header, colalign=sides, disable_numparse=True)]
    if total["unused_bytes"]:
        blocks.append(
            f"With --prune, this command removes the {decimal(int(total['unused_bytes']))} that are from "
            f"earlier versions, or were not used for {plural(days, 'day')}."
        )
    return "\n\n".join(blocks)
