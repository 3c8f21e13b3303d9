"""Helpers for writing a method or a corpus adapter. The built-in ones use these and `lubench` alone."""

from .base import randomness
from .base.cache import CachedArray, report_damage, write_blocks
from .base.errors import Problems, unknown
from .base.files import cache_folder, digest, file_key, refuse_hollow, write_atomically
from .base.fingerprint import fingerprint
from .base.parallel import BATCH_RATINGS, batches, in_threads
from .base.settings import Bounds, Configurable, Count, NonNegative, Positive, Probability
from .base.spelling import Locator, folded, loose, partition_name, respell, respelled
from .base.summary_rows import ADVICE, is_summary
from .base.tables import Sheet, recode
from .base.text import read_text
from .base.variables import variables_hash
from .base.workbook import WORKBOOK_SUFFIXES
from .data.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, SPEECH_DTYPE
from .data.audio_files import probe, read_part, read_whole
from .data.corpus_cache import CorpusCache
from .data.feature_files import read_features
from .data.findings import Findings
from .data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from .data.outliers import far_outside
from .data.traces import to_frames
from .features.face import PAIRS, read_pairs
from .models.distributions import is_built_in

__all__ = [
    "ADVICE",
    "BATCH_RATINGS",
    "FRAME_RATE",
    "FRAME_SAMPLES",
    "PAIRS",
    "RATERS_FOR_SPREAD",
    "RATERS_FOR_T",
    "SAMPLE_RATE",
    "SPEECH_DTYPE",
    "WORKBOOK_SUFFIXES",
    "Bounds",
    "CachedArray",
    "Configurable",
    "CorpusCache",
    "Count",
    "Findings",
    "Locator",
    "NonNegative",
    "Positive",
    "Probability",
    "Problems",
    "Sheet",
    "batches",
    "cache_folder",
    "digest",
    "far_outside",
    "file_key",
    "fingerprint",
    "folded",
    "in_threads",
    "is_built_in",
    "is_summary",
    "loose",
    "partition_name",
    "probe",
    "randomness",
    "read_features",
    "read_pairs",
    "read_part",
    "read_text",
    "read_whole",
    "recode",
    "refuse_hollow",
    "report_damage",
    "respell",
    "respelled",
    "to_frames",
    "unknown",
    "variables_hash",
    "write_atomically",
    "write_blocks",
]
