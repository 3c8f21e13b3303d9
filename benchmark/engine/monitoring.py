"""What the harness learns of a fit while it goes on: its curves, its notes and when it stops."""

import json
from dataclasses import dataclass
from typing import Any

from ..models.fitting import Progress
from ..models.method import Method
from ..models.stopping import Validation
from ..storage.checkpoints import TrainingState
from ..study.run import Run
from ..study.selection import ValidationScores

_VALIDATION = "validation/"


@dataclass(frozen=True)
class Monitor:
    """The callbacks of one fit. They write into `training`, so that a checkpoint keeps what they found."""

    run: Run
    method: Method
    training: TrainingState
    progress: Progress

    def __deepcopy__(self, memo: object) -> Monitor:
        """A method may copy its training set, and the copy's callbacks still report here."""
        return self

    def end_epoch(self, epoch: int, epochs: int, **values: float) -> None:
        row = {"epoch": epoch} | {name: float(value) for name, value in values.items()}
        if not self.run.selection:
            row |= self.run.data.validation_scores(self.method)
        elif not self.run.trial and not any(name.startswith(_VALIDATION) for name in row):
            row |= _as_curves(self.scores(self.method))
        self.training.curves.append(row)
        self.progress(epoch, epochs)

    def note(self, **values: Any) -> None:
        # As JSON holds them, in a checkpoint.
        text = json.dumps(values, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        self.training.notes.append(json.loads(text))

    def scores(self, method: Method) -> ValidationScores:
        """A model's scores on the run's validation speakers."""
        assert self.run.selection
        assert self.run.data.validation
        return self.run.selection.scores(method, self.run.data.validation)

    def validation(self) -> Validation | None:
        """None if the run does not stop early."""
        selection = self.run.selection
        if not (selection and selection.patience):
            return None

        def judge(method: Method) -> tuple[list[float], dict[str, float]]:
            scores = self.scores(method)
            return selection.losses(scores), _as_curves(scores)

        def finished(epochs: int, best: int, early: bool) -> None:
            self.note(trained_epochs=epochs, best_epoch=best, stopped_early=early)

        return Validation(selection.patience, judge, finished, lambda: self.training.resumed)

    def summary(self) -> dict[str, Any]:
        """For the run's record: the epochs of all its loops, and how they ended."""
        loops = [row for row in self.training.notes if "trained_epochs" in row]
        epochs = sum(row["trained_epochs"] for row in loops) or len(self.training.curves)
        falling = any(row.get("inner_loss_falling") for row in self.training.notes)
        return {"epochs": epochs or None, "stopping": loops, "inner_loss_falling": falling}


def _as_curves(scores: ValidationScores) -> dict[str, float]:
    return {
        f"{_VALIDATION}{target}/{metric}": value
        for metric, by_target in scores.items()
        for target, value in by_target.items()
    }
