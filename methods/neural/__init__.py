"""The parts that neural methods share: front ends, temporal models, heads, loss terms and the trainer."""

from .bayes import BayesHead
from .front_end import FrontEnd
from .functionals import EgemapsFrontEnd
from .heads import Head, MultiTaskHead, Output, PlainHead
from .method import NeuralMethod
from .sequence_model import SequenceModel
from .temporal import Lstm, NoTemporalModel, TemporalModel
from .terms import ccc_mean_loss, ccc_std_loss, gaussian_kl_loss, gaussian_nll_loss, student_t_kl_loss
from .trainer import ParameterGroup, Trainer
from .waveform import WaveformFrontEnd

__all__ = [
    "BayesHead",
    "EgemapsFrontEnd",
    "FrontEnd",
    "Head",
    "Lstm",
    "MultiTaskHead",
    "NeuralMethod",
    "NoTemporalModel",
    "Output",
    "ParameterGroup",
    "PlainHead",
    "SequenceModel",
    "TemporalModel",
    "Trainer",
    "WaveformFrontEnd",
    "ccc_mean_loss",
    "ccc_std_loss",
    "gaussian_kl_loss",
    "gaussian_nll_loss",
    "student_t_kl_loss",
]
