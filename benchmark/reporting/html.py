"""A document as one web page that needs no other file."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..evaluation.standings import Column
from .colours import looks
from .document import Document, Picture, heading
from .statements import procedure


def as_html(document: Document, pictures: Sequence[Picture] = ()) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("page"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    tests = [
        {"title": title, "columns": own}
        for title, columns in document.columns.items()
        if (own := [_matrix(metric, column) for metric, column in columns.items() if len(column.methods) > 1])
    ]
    return environment.get_template("page.html").render(
        document=document,
        pictures=[(picture, base64.b64encode(picture.png).decode()) for picture in pictures],
        colours={method: look.colour for method, look in looks(document.methods).items()},
        tests=tests,
        procedure=procedure(list(document.columns.items())),
    )


def _matrix(metric: str, column: Column) -> dict[str, Any]:
    each = column.differences
    reasons, reason = np.unique(each.test, return_inverse=True)
    numbers = {
        "p": column.p_adjusted,
        "difference": each.difference,
        "margin": each.margin,
        "effect": each.effect,
    }
    return {
        "metric": heading(metric, column.better),
        "methods": column.methods,
        "wins": column.wins.astype(int).ravel().tolist(),
        "n": each.n.ravel().tolist(),
        "tests": reasons.tolist(),
        "test": reason.ravel().tolist(),
    } | {
        name: [float(f"{v:.4g}") if abs(v) < np.inf else None for v in matrix.ravel().tolist()]
        for name, matrix in numbers.items()
    }
