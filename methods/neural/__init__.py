"""The parts that neural methods share: front ends, heads, loss terms and one training loop."""

from .bayes import BayesHead
from .front_end import FrontEnd
from .functionals import EgemapsFrontEnd
from .heads import Head, MultiTaskHead, Output, PlainHead
from .method import NeuralMethod
from .terms import ccc_mean_loss, ccc_std_loss, gaussian_kl_loss, gaussian_nll_loss, student_t_kl_loss
from .waveform import WaveformFrontEnd

__all__ = [
    "BayesHead",
    "EgemapsFrontEnd",
    "FrontEnd",
    "Head",
    "MultiTaskHead",
    "NeuralMethod",
    "Output",
    "PlainHead",
    "WaveformFrontEnd",
    "ccc_mean_loss",
    "ccc_std_loss",
    "gaussian_kl_loss",
    "gaussian_nll_loss",
    "student_t_kl_loss",
]
