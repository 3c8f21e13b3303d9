"""Helpers for writing a method or a corpus adapter. The built-in ones use these and `lubench` alone.

- Settings: `Configurable`, `Bounds`, and the types `Count`, `Positive`, `NonNegative` and `Probability`.
- Time: `SAMPLE_RATE`, and the default `FRAME_RATE` with its `FRAME_SAMPLES`. `to_frames` samples a trace.
- Methods: `RATERS_FOR_SPREAD` and `RATERS_FOR_T` for `min_raters`, `randomness` for seeds, and `is_built_in`
  for a distribution's family. `linear` is torch's function of that name, and faster on some CPUs.
  `ridge_weights` is ridge regression, and `RidgeProblem` is that for more rows than fit in memory.
- Speed: `shared` keeps an array for a worker's later runs, under a `sharing_key`. `overridden_after` tells
  whether a subclass has replaced a method that a shortcut stands in for.
- An adapter's result: `Findings` gathers notes, cautions, problems and what is left out, and makes the
  `Corpus`. `Problems` is several errors in one, and `unknown` words the one for a wrong name.
- A published corpus: `Release` is an adapter with the setting `exclude`, whose `read` gets `Exclusions`.
  `Tree` finds its folders, and `subfolders`, `files` and `audio_files` list them. `audio_of`, `count_unrated`
  and `check_span` match audio with ratings. `Targets` is the type of a setting `targets`.
- Reading files: `read_text`, `read_features` and `read_supplied`, `probe` and `read_part` for stretches of
  audio, `read_pairs` and `PAIRS` for facial markers, and `refuse_hollow` for an empty file or a Git LFS
  pointer.
- Reading tables: `Sheet`, `recode` and `WORKBOOK_SUFFIXES`. `far_outside` finds codes among ratings, and
  `is_summary` a name such as "mean" among raters, which `ADVICE` explains.
- Names as people type them: `folded`, `loose`, `respell`, `respelled`, `partition_name` and `Locator`.
- `segment_id` names a rated segment of a file, so that `lubench score` finds it by its start and end.
- The cache: `CorpusCache` for a corpus, and `CachedArray`, `write_blocks` and `SPEECH_DTYPE` for arrays.
  Their keys come from `digest` for values, `fingerprint` for code and `variables_hash` for its variables.
- Large inputs: `in_threads`, and `batches` of about `BATCH_RATINGS`.
"""

from .base import randomness
from .base.cache import CachedArray, write_blocks
from .base.durations import segment_id
from .base.errors import Problems, unknown
from .base.files import digest, refuse_hollow
from .base.fingerprint import fingerprint
from .base.memo import shared
from .base.overrides import overridden_after
from .base.parallel import BATCH_RATINGS, batches, in_threads
from .base.products import linear
from .base.regression import RidgeProblem, ridge_weights
from .base.settings import Bounds, Configurable, Count, NonNegative, Positive, Probability
from .base.spelling import Locator, folded, loose, partition_name, respell, respelled
from .base.summary_rows import ADVICE, is_summary
from .base.tables import Sheet, recode
from .base.text import read_text
from .base.variables import variables_hash
from .base.workbook import WORKBOOK_SUFFIXES
from .data.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, SPEECH_DTYPE
from .data.audio_files import probe, read_part
from .data.corpus_cache import CorpusCache
from .data.feature_files import read_features, read_supplied
from .data.findings import Findings
from .data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from .data.outliers import far_outside
from .data.release import Release, Targets, audio_of, check_span, count_unrated
from .data.traces import to_frames
from .data.tree import Exclusions, Tree, audio_files, files, subfolders
from .features.face import PAIRS, read_pairs
from .features.sharing import sharing_key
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
    "Exclusions",
    "Findings",
    "Locator",
    "NonNegative",
    "Positive",
    "Probability",
    "Problems",
    "Release",
    "RidgeProblem",
    "Sheet",
    "Targets",
    "Tree",
    "audio_files",
    "audio_of",
    "batches",
    "check_span",
    "count_unrated",
    "digest",
    "far_outside",
    "files",
    "fingerprint",
    "folded",
    "in_threads",
    "is_built_in",
    "is_summary",
    "linear",
    "loose",
    "overridden_after",
    "partition_name",
    "probe",
    "randomness",
    "read_features",
    "read_pairs",
    "read_part",
    "read_supplied",
    "read_text",
    "recode",
    "refuse_hollow",
    "respell",
    "respelled",
    "ridge_weights",
    "segment_id",
    "shared",
    "sharing_key",
    "subfolders",
    "to_frames",
    "unknown",
    "variables_hash",
    "write_blocks",
]
