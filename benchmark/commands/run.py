"""The Python form of `lubench run`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..base.errors import UserError
from ..base.progress import Display
from ..engine.estimate import forecast
from ..engine.runner import run_plan
from ..engine.slurm import check_slurm
from ..models.method import Learner
from ..reporting.ownership import check_folder
from ..storage.store import Store
from ..study.allocation import Jobs, allocate
from ..study.experiment import resolve
from ..study.plan import make_plan


def run(
    config: str | Path,
    *,
    out: str | Path | None = None,
    data: Mapping[str, str | Path | None] | None = None,
    methods: Sequence[str | type[Learner]] | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    settings_from: str | Path | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    plugins: Sequence[str | Path | type] = (),
    device: str = "auto",
    jobs: Jobs = None,
    slurm: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Run a YAML file or a shipped config, and return the content of `scores.csv`.

    The arguments are the command's options; `settings` is `--set`, and `methods` and `plugins` take classes.
    A mistake in them raises `UserError` before any training. If runs fail, the others finish and are
    stored, and then `RunsFailed` is raised. A `dry_run` returns a row for each run, with its `status` and
    the `seconds` that it is estimated to need.
    """
    if data and not (
        isinstance(data, Mapping) and all(isinstance(p, str | Path | None) for p in data.values())
    ):
        raise UserError("data maps a corpus's name to its path, as in data={'table': 'ratings.csv'}")
    overrides = dict(settings or {}) | ({} if seeds is None else {"seeds": seeds})
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",") if name.strip()]
    if isinstance(plugins, str | Path):
        plugins = [plugins]
    experiment = resolve(config, data, methods, overrides, plugins, grid, settings_from)
    folder = Path("outputs", experiment.name) if out is None else Path(out).expanduser()
    allocation, display = partial(allocate, experiment, device, jobs, slurm), Display(quiet)
    # A wrong device or number of jobs is refused before the corpora are loaded.
    allocation()
    if slurm and not dry_run:
        check_slurm(folder)
    plan = make_plan(experiment, allocation, display)
    inputs = [corpus.path for corpus in experiment.corpora.values() if corpus.path]
    check_folder(Store(folder), plan.record, inputs)
    if dry_run:
        return forecast(plan, Store(folder), display)
    return run_plan(plan, folder, display).scores
