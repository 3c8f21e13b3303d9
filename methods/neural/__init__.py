"""The parts that neural methods share: front ends, heads, loss terms and one training loop."""

from lubench.methods.neural.bayes import BayesHead
from lubench.methods.neural.front_end import FrontEnd
from lubench.methods.neural.functionals import EgemapsFrontEnd
from lubench.methods.neural.heads import Head, MultiTaskHead, Output, PlainHead
from lubench.methods.neural.method import NeuralMethod
from lubench.methods.neural.terms import (
    ccc_mean_loss,
    ccc_std_loss,
    gaussian_kl_loss,
    gaussian_nll_loss,
    student_t_kl_loss,
)
from lubench.methods.neural.waveform import WaveformFrontEnd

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
