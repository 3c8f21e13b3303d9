"""What an adapter finds as it reads: what it leaves out, and every problem, so that all are told at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from ..base.errors import Problems, UserError
from ..base.parallel import in_threads
from ..base.progress import tracked
from .corpus import Caution, Corpus, Recording

_EXAMPLES = 3
# Short files spend most of their time waiting for the disk, which several threads do together.
_LEAST_THREADS = 4


class Findings:
    """`left_out` counts by reason, and `examples` names the first few of each."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.cautions: dict[Caution, str] = {}
        self.left_out: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = {}

    def leave_out(self, reason: str, name: object, count: int = 1) -> None:
        """Count something that is not used. `name` says which, or where."""
        if count:
            self.left_out[reason] += int(count)
            self.examples[reason] = list(dict.fromkeys([*self.examples.get(reason, []), str(name)]))[
                :_EXAMPLES
            ]

    def expect(self, found: int, complete: int, what: str) -> None:
        """Mark the copy as incomplete if it has fewer of `what` than a complete one."""
        if found < complete:
            self.cautions[Caution.INCOMPLETE] = f"{found:,} of the {complete:,} {what}."

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Keep a `UserError` for later, and go on after the block."""
        try:
            yield
        except UserError as error:
            self.problems += error.problems if isinstance(error, Problems) else [str(error)]

    def each[T, R](self, read: Callable[[T, Findings], R], items: Iterable[T]) -> list[R | None]:
        """Read the items on all cores, and take their findings in order. One with a problem gives None."""

        def attempt(item: T) -> tuple[R | None, Findings]:
            own, result = Findings(), None
            with own.catching():
                result = read(item, own)
            return None if own.problems else result, own

        results, items = [], list(items)
        for result, own in tracked("Reading", in_threads(attempt, items, _LEAST_THREADS), len(items)):
            results.append(result)
            self.problems += own.problems
            self.notes += own.notes
            for reason, names in own.examples.items():
                for name in names:
                    self.leave_out(reason, name)
                self.left_out[reason] += own.left_out[reason] - len(names)
        return results

    def corpus(
        self,
        recordings: Iterable[Recording | None],
        per_clip: bool,
        scale: tuple[float, float] | None = (-1.0, 1.0),
        expected: dict[str, tuple[int, str]] | None = None,
        **more: Any,
    ) -> Corpus:
        """The corpus. If there are problems, `Problems` is raised with the part of it that could be read."""
        notes = list(dict.fromkeys(self.notes))
        corpus = Corpus(
            [], per_clip, dict(+self.left_out), notes, scale, self.examples, cautions=self.cautions
        )
        with self.catching():
            corpus = replace(
                corpus, recordings=list(filter(None, recordings)), expected=expected or {}, **more
            )
        if self.problems:
            raise Problems(list(dict.fromkeys(self.problems)), corpus)
        return corpus


def read_all[T, R](read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Read the items on all cores. One error names all that have a problem."""
    results = (findings := Findings()).each(lambda item, _: read(item), items)
    if findings.problems:
        raise Problems(findings.problems)
    return cast(list[R], results)
