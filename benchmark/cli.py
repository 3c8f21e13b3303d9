"""The `lubench` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import lubench

from .base.errors import DiskFull, RunsFailed, UnwritableCache, UserError
from .base.progress import Display, print_result, showing_progress
from .base.startup import loading_libraries

app = typer.Typer(
    help="Benchmark methods that predict how raters disagree about emotion in speech.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file with methods, corpora or metrics."),
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda|cuda:N", help="Where to train.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An output folder of `lubench run`.")]
Correction = Annotated[str, typer.Option(metavar="holm|none", help="For the many tests of one column.")]
Over = Annotated[
    str | None,
    typer.Option(metavar="auto|both|seeds|speakers", help="Test over seeds, over speakers, or over both."),
]


@app.command()
def run(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped config's name.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, outputs/<config>.")] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A corpus, in place of the config's.")
    ] = None,
    methods: Annotated[
        str | None, typer.Option(metavar="a,b", help="Methods, in place of the config's.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="The number of seeds.", min=1)] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: epochs=3, or t-lu.epochs=3."),
    ] = None,
    settings_from: Annotated[
        str | None, typer.Option(metavar="CONFIG", help="Take the size and budget of another config.")
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Try each value of a setting: epochs=10,20.")
    ] = None,
    plugins: Plugins = None,
    device: Device = "auto",
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Runs at a time. By default, what the machine suits.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the runs as a Slurm job array.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs and estimate the time.")] = False,
) -> None:
    """Train and score the methods, and print the leaderboard. Repeat it to go on after an interruption."""
    from .base.yaml_text import parse_yaml

    axes = {}
    for key, text in _pairs(grid, "--grid", "epochs=10,20"):
        values = parse_yaml(f"[{text}]", f"--grid {key}")
        axes[key] = values[0] if len(values) == 1 else values
    corpora: dict[str, str | None] = {}
    for item in data or []:
        name, _, path = item.partition("=")
        if name in corpora:
            raise UserError(f"--data {name} is given twice. Name each, as in --data {name}:first=PATH.")
        corpora[name] = path or None

    with loading_libraries():
        from .commands.run import run as run_config

    run_config(
        config,
        out=out,
        data=corpora,
        methods=methods,
        seeds=seeds,
        settings=_overrides(settings),
        settings_from=settings_from,
        grid=axes,
        plugins=plugins or [],
        device=device,
        jobs="auto" if jobs is None else jobs,
        slurm=slurm,
        dry_run=dry_run,
    )


@app.command()
def report(
    folder: Folder, correction: Correction = "holm", over: Over = None, plugins: Plugins = None
) -> None:
    """Rebuild the tables, figures and report.html from stored predictions."""
    lubench.report(folder, correction=correction, over=over, plugins=plugins or [])


@app.command()
def compare(
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES.csv", help="With the columns method, seed, metric and value.")
    ],
    correction: Correction = "holm",
    over: Over = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Write the tests (.csv) or the tables (.md, .tex, .html)."),
    ] = None,
    better: Annotated[
        list[str] | None, typer.Option(metavar="METRIC=higher|lower|VALUE", help="Which way a metric points.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Do not group by it.")] = None,
    anchors: Annotated[
        list[str] | None,
        typer.Option("--anchor", metavar="METHOD", help="A baseline, which stays out of the marks."),
    ] = None,
) -> None:
    """Test and tabulate scores that were made anywhere."""

    def ask(metric: str) -> str:
        return str(
            typer.prompt(f"For {metric!r}, is higher or lower better (or nearest to which value)?", err=True)
        )

    lubench.compare(
        scores,
        correction=correction,
        over=over or "auto",
        better=dict(_pairs(better, "--better", "uar=higher")),
        ignore=ignore or [],
        anchors=anchors or None,
        out=out or [],
        ask=ask if sys.stdin.isatty() else None,
    )


@app.command()
def score(
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS.csv", help="With columns such as file and arousal_mean.")
    ],
    folder: Folder,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the `method` column or the file's name.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Add another toolkit's predictions to a folder's tables."""
    lubench.score(predictions, folder, method=method, plugins=plugins or [])


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders of `lubench run`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Join the results of several folders or machines."""
    lubench.merge(folders, out)


@app.command("inspect")
def inspect_corpus(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A corpus, as in `lubench list`.")],
    path: Annotated[
        Path | None, typer.Argument(metavar="PATH", help="Its folder, or a table's file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the corpus.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Count and check a corpus, and list all its problems."""
    import json

    from .commands.inspect import as_text

    with showing_progress(Display(quiet=False)):
        found = lubench.inspect(name, path, settings=_overrides(settings), plugins=plugins or [])
    if as_json or found["recordings"]:
        print_result(json.dumps(found, indent=2, default=str) if as_json else as_text(found))
    if problems := found["problems"]:
        raise UserError("\n  ".join([f"{len(problems):,} problems:"] * (len(problems) > 1) + problems))


@app.command()
def check(
    method: Annotated[str, typer.Argument(metavar="METHOD", help="A method, as in `lubench list`.")],
    plugins: Plugins = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the method.")
    ] = None,
) -> None:
    """Try a method on a few seconds of generated data, and name what it gets wrong."""
    from tabulate import tabulate

    with loading_libraries():
        from .commands.check import check as check_method

    table = check_method(method, plugins=plugins or [], settings=_overrides(settings))
    print_result(tabulate(table, "keys", showindex=False, disable_numparse=True))
    if failed := dict.fromkeys(table.query("result == 'failed'")["check"]):
        raise RunsFailed(f"{method} fails: {', '.join(failed)}")


@app.command()
def predict(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run's folder, or an output folder with --method.")
    ],
    audio: Annotated[list[Path], typer.Argument(metavar="AUDIO...", help="Audio files.")],
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its lowest seed in an output folder.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="By default, standard output.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it too, as .png or .pdf.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="pretrained=PLACE", help="Where its encoder is now.")
    ] = None,
    plugins: Plugins = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda|cuda:N", help="Where to predict.")] = "cpu",
) -> None:
    """Predict the mean, the spread and a 90 % interval for new audio, as CSV."""
    with loading_libraries():
        from .base.tables import csv_text
        from .commands.predict import predict as predict_files

    options = {"settings": _overrides(settings), "plugins": plugins or [], "device": device}
    table = predict_files(run, audio, method=method, out=out, plot=plot, **options)  # type: ignore[arg-type]
    if out is None:
        # UTF-8 whatever the terminal's encoding, as with --out, so that file names stay whole.
        sys.stdout.flush()
        sys.stdout.buffer.write(csv_text(table).encode("utf-8", "surrogateescape"))


def _overrides(settings: list[str] | None) -> dict[str, object]:
    from .base.yaml_text import parse_yaml

    return {key: parse_yaml(text, f"--set {key}") for key, text in _pairs(settings, "--set", "epochs=3")}


def _pairs(items: list[str] | None, option: str, example: str) -> Iterator[tuple[str, str]]:
    for item in items or []:
        key, equals, value = item.partition("=")
        if not equals:
            raise UserError(f"{option} {item}: write KEY=VALUE, as in {option} {example}")
        yield key.strip(), value


@app.command("list")
def list_all(plugins: Plugins = None) -> None:
    """Show the methods, corpora and shipped configs."""
    import inspect

    from tabulate import tabulate

    from .models.registry import load_registry
    from .study.config import read_config, shipped_configs

    registry, _ = load_registry(plugins or [])
    sections = {
        "Methods": {name: cls.__doc__ or "" for name, cls in registry.methods.items()},
        "Corpora": {name: cls.__doc__ or "" for name, cls in registry.corpora.items()},
        "Added metrics": {name: cls.__doc__ or "" for name, cls in registry.metrics.items()},
        "Configs": {name: read_config(path).description for name, path in shipped_configs().items()},
    }
    for title, texts in sections.items():
        if not texts:
            continue
        rows = [(name, inspect.cleandoc(text).partition("\n")[0]) for name, text in texts.items()]
        print_result(tabulate(rows, [title, ""], disable_numparse=True) + "\n")
    for problem in registry.problems:
        print(f"Warning: {problem}", file=sys.stderr)


@app.command()
def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Remove what is unused.")] = False,
    days: Annotated[int, typer.Option(metavar="N", help="What counts as unused: N days without use.")] = 30,
) -> None:
    """Show the size of the cache, or remove what has not been used lately."""
    from .commands.cache import as_text

    print_result(as_text(lubench.cache(prune=prune, days=days), prune, days))


@app.command()
def speed(
    device: Device = "auto",
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="Timed repeats. By default 5, or fewer of slow work.", min=1),
    ] = None,
    precision: Annotated[
        str,
        typer.Option(metavar="auto|float32|bfloat16", help="auto adds bfloat16 if the hardware has it."),
    ] = "auto",
    only: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Rows, by their names, such as t-lu, predict or leaderboard."),
    ] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="By default, all cores.", min=1)] = None,
) -> None:
    """Time training, prediction, data work and whole commands; in a clone, beside plain baselines."""
    from .commands.speed.measure import compare
    from .commands.speed.text import as_text

    names = [] if only is None else [name.strip() for name in only.split(",")]
    try:
        print_result(as_text(compare(device, steps, precision, names, threads)))
    except RunsFailed as error:
        print_result(as_text(error.scores))
        raise


def main() -> None:
    """Run the command. A user's mistake exits with 2, and a failed run with 1."""
    try:
        app(prog_name="lubench")
    except SystemExit as stop:
        if stop.code == 130 and sys.argv[1:2] == ["run"]:
            print("\nInterrupted. Finished runs are stored; repeat the command to go on.", file=sys.stderr)
        raise
    except UnwritableCache as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except DiskFull as error:
        sys.exit(f"Error: {error}. Finished runs are stored; make room, and repeat the command to go on.")
    except (UserError, RunsFailed, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
