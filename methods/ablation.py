from typing import Literal

from torch import Tensor

from lubench import Family, Labels, Method

from .mtl_pu import PerceptionUncertainty
from .neural.bayes import BayesHead
from .neural.functionals import EgemapsFrontEnd
from .neural.heads import MultiTaskHead, Output
from .neural.waveform import WaveformFrontEnd
from .t_lu import StudentLabelUncertainty


class WaveformMultiTaskKl(StudentLabelUncertainty):
    """Ablation: t-lu with the multi-task head."""

    name = "wave-mt-kl"
    head = MultiTaskHead()  # type: ignore[assignment]


class EgemapsBayesKl(StudentLabelUncertainty):
    """Ablation: t-lu on eGeMAPS."""

    name = "egemaps-bbb-kl"
    front_end = EgemapsFrontEnd()  # type: ignore[assignment]


class EgemapsMultiTaskKl(EgemapsBayesKl):
    """Ablation: mtl-pu with the Student-t KL in place of 1 - CCC(s)."""

    name = "egemaps-mt-kl"
    head = MultiTaskHead()  # type: ignore[assignment]


class WaveformMultiTaskCcc(PerceptionUncertainty):
    """Ablation: mtl-pu on the waveform."""

    name = "wave-mt-ccc"
    front_end = WaveformFrontEnd()  # type: ignore[assignment]


class EgemapsBayesCcc(PerceptionUncertainty):
    """Ablation: mtl-pu with the Bayesian head."""

    name = "egemaps-bbb-ccc"
    head = BayesHead()  # type: ignore[assignment]

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return super().loss(output, labels) + output.complexity


class WaveformBayesCcc(EgemapsBayesCcc):
    """Ablation: t-lu with 1 - CCC(s) in place of the Student-t KL."""

    name = "wave-bbb-ccc"
    front_end = WaveformFrontEnd()  # type: ignore[assignment]


_CELLS: dict[tuple[str, str, str], type[Method]] = {
    ("waveform", "bayes", "t-kl"): StudentLabelUncertainty,
    ("waveform", "bayes", "ccc"): WaveformBayesCcc,
    ("waveform", "multi-task", "t-kl"): WaveformMultiTaskKl,
    ("waveform", "multi-task", "ccc"): WaveformMultiTaskCcc,
    ("egemaps", "bayes", "t-kl"): EgemapsBayesKl,
    ("egemaps", "bayes", "ccc"): EgemapsBayesCcc,
    ("egemaps", "multi-task", "t-kl"): EgemapsMultiTaskKl,
    ("egemaps", "multi-task", "ccc"): PerceptionUncertainty,
}


class Ablation(Family):
    """Any front end, head and loss on the spread: eight cells, from t-lu to mtl-pu."""

    name = "ablation"
    members = tuple(_CELLS.values())

    front_end: Literal["waveform", "egemaps"] = "waveform"
    head: Literal["bayes", "multi-task"] = "bayes"
    loss: Literal["t-kl", "ccc"] = "t-kl"

    def member(self) -> type[Method]:
        return _CELLS[self.front_end, self.head, self.loss]
