"""What a command prints: results on standard output, and progress on standard error."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

_LOG_SECONDS = 60
#: A step of loading that takes less than this shows no progress.
_BRIEF_SECONDS = 2
_DISPLAY: ContextVar[Display | None] = ContextVar("display", default=None)
#: One character each, so that a table's columns stay aligned.
_ASCII_SYMBOLS = {"↑": "^", "↓": "v", "→": ">", "±": "~", "²": "2", "…": "."}


def print_result(text: str) -> None:
    """Print to standard output. A character that its encoding lacks becomes an ASCII symbol or an escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, plain in _ASCII_SYMBOLS.items():
        if not symbol.encode(encoding, "ignore"):
            text = text.replace(symbol, plain)
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


class Display:
    """Shows what is being done: a bar in a terminal, and plain lines in a log. With `quiet`, nothing."""

    def __init__(self, quiet: bool) -> None:
        from rich.console import Console

        self.console = Console(
            stderr=True, quiet=quiet, highlight=False, markup=False, emoji=False, soft_wrap=True
        )
        self._bar: Any = None
        self._said = time.monotonic()

    def say(self, text: str) -> None:
        """Print a line that stays."""
        self._said = time.monotonic()
        self.console.print(text)

    @contextmanager
    def bar(self) -> Iterator[None]:
        """While this is open, `show` moves a bar."""
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal
        )
        with self._bar:
            self._task = self._bar.add_task("", total=1)
            yield

    def show(self, text: str, done: float) -> None:
        """Move the bar to the share `done`. A log gets a line now and then."""
        if self._bar is not None and self.console.is_terminal:
            self._bar.update(self._task, description=text, completed=done)
        elif time.monotonic() - self._said > _LOG_SECONDS:
            self.say(text)

    def count(self, text: str, items: Iterable[object], total: int) -> None:
        """Go through `total` items that take about equally long."""
        start = time.monotonic()
        with self.bar():
            for done, _ in enumerate(items, start=1):
                self.show(_status(text, done, total, start), done / total)


@contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Within the block, `tracked` shows its progress on `display`."""
    token = _DISPLAY.set(display)
    try:
        yield
    finally:
        _DISPLAY.reset(token)


def tracked[T](text: str, items: Iterable[T], total: int) -> Iterator[T]:
    """Yield `total` items that take about equally long, and show how far a slow pass over them has come."""
    display, remaining, start = _DISPLAY.get(), enumerate(items, start=1), time.monotonic()
    # Work in other threads is part of a step that is tracked already.
    shown = display is not None and threading.current_thread() is threading.main_thread()
    for done, item in remaining:
        yield item
        if shown and done < total and time.monotonic() - start > _BRIEF_SECONDS:
            break
    else:
        return
    assert display is not None
    if not display.console.is_terminal:
        display.say(_status(text, done, total, start))
    with display.bar():
        for done, item in remaining:
            display.show(_status(text, done, total, start), done / total)
            yield item


def _status(text: str, done: int, total: int, start: float) -> str:
    left = (time.monotonic() - start) / done * (total - done)
    return f"{text}: {done:,} of {total:,}, {clock(left)} left"


def clock(seconds: float) -> str:
    """`seconds` as h:mm:ss."""
    return str(timedelta(seconds=round(seconds)))


def plural(count: int, noun: str) -> str:
    """`count` and its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
