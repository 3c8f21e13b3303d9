"""Refusing rows of a file of scores that would give a wrong table: summaries, codes and mixed units."""

import numpy as np
import pandas as pd

from ..base.summary_rows import ADVICE, is_summary
from ..base.tables import Sheet
from ..data.outliers import absence_codes
from .directions import may_be_percent

#: Scores this many times larger than others, with none between, are taken for percentages among fractions.
_LEAP = 10


def refuse_summaries(sheet: Sheet, rows: pd.DataFrame, groups: list[str], unit: str) -> None:
    """Refuse a mean or the like that would count as one more seed or speaker. `rows` is the whole file."""
    for column in dict.fromkeys(["seed", unit]):
        labels = pd.Series(rows[column].cat.categories)
        codes = rows[column].array.codes
        numbers = pd.to_numeric(labels.str.replace(",", "."), errors="coerce").to_numpy(float)
        named = np.array([is_summary(label, may_be_name=column == "speaker") for label in labels])
        table = pd.DataFrame({"code": codes, "whole": (numbers % 1 == 0)[codes]})
        own = table.groupby([rows[name] for name in (*groups, "method", "metric")], observed=True)
        several = own["code"].transform("nunique") > 1
        sheet.refuse(several & named[codes], column, ADVICE)
        if column == "seed":
            odd = ~table["whole"] & (own["whole"].transform("mean") > 0.5)
            sheet.refuse(odd, column, f"is no whole number, as the method's other seeds are, and {ADVICE}")


def refuse_remarks(sheet: Sheet, rows: pd.DataFrame, groups: list[str]) -> None:
    """Refuse a column that is filled for some of a method's seeds only, and so would part them."""
    for name in [name for name in groups if (rows[name] == "").any()]:
        keys = [*(other for other in groups if other != name), "method", "metric"]
        if not rows.duplicated([*keys, "seed"]).any():
            parted = rows.groupby(keys, observed=True)[name].transform("nunique") > 1
            cause = (
                "would put this seed in a table of its own. If the column only holds remarks, give --ignore"
            )
            sheet.refuse(parted & (rows[name] != ""), name, cause)


def refuse_other_units(sheet: Sheet, column: pd.DataFrame, metric: str, way: str | float) -> None:
    """Refuse scores that do not compare. `column` has the rows of one metric in one table."""

    def refuse(wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            sheet.refuse(np.isin(np.arange(len(sheet.lines)), column.index[wrong]), "value", cause)

    values = column["value"]
    codes = pd.Series(absence_codes(values.to_numpy()), values.index)
    refuse(codes, "looks like a code for an absent score. Leave the cell empty, or remove the row")
    if not may_be_percent(metric, way):
        return
    if not isinstance(way, str) and 0 < way <= 1 and values.median() > _LEAP * way:
        refuse(values > 1, f"looks like a percentage, and {metric} is best at {way:g}. Divide it by 100")
    medians = values.groupby(column["method"], observed=True).transform("median")
    for scores in (values, medians):
        fractions, percentages = (
            scores[(scores > 0.01) & (scores <= 1)],
            scores[(scores > 1) & (scores <= 100)],
        )
        if percentages.min() >= _LEAP * fractions.max():
            line = sheet.lines[fractions.idxmax()]
            refuse(
                (scores > 1) & (values > 1),
                f"looks like a percentage, but line {line} has {metric} {values[fractions.idxmax()]:g}. Give "
                "all as fractions",
            )
