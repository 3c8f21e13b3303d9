"""The config keys of the dimensional task. docs/configs.md describes them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from ...base.settings import Bounds, Count
from ...base.spelling import respell


@dataclass(frozen=True)
class Options:
    median_filter: Annotated[float, Bounds(ge=0, le=60)] = 2.0
    label_delay: Annotated[float, Bounds(ge=0, le=60)] | Literal["auto"] = 0.0
    raters: Annotated[
        Count | None, BeforeValidator(lambda value: None if respell(value, ["all"]) == "all" else value)
    ] = None
    thin_reported: bool = False
