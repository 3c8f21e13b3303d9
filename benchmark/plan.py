"""The plan: one run for every seed, corpus and method."""

from dataclasses import dataclass, replace

from lubench import training
from lubench.audio import FRAME_RATE
from lubench.experiment import Choice, Experiment
from lubench.files import digest, slug
from lubench.fingerprint import fingerprint, live_values
from lubench.hardware import PRECISION
from lubench.method import Method, Setup
from lubench.prepared import PreparedCorpus
from lubench.store import FORMAT


@dataclass(frozen=True)
class Run:
    """One method, its settings, a training corpus and a seed.

    `key` hashes all that decides the trained model and its curves. `label` is the method's name in tables.
    """

    label: str
    choice: Choice
    corpus: PreparedCorpus
    setup: Setup
    median_frames: int
    key: str

    def __str__(self) -> str:
        return f"{self.label} on {self.corpus.name}, seed {self.setup.seed}"

    def method(self) -> Method:
        """A new, unfitted method."""
        method: Method = self.choice.build()
        method.setup = self.setup
        return method

    @property
    def folder(self) -> str:
        """Where the run is stored, within the output folder."""
        return f"runs/{slug(self.choice.cls.name)}/seed{self.setup.seed}-{self.key[:16]}"

    @property
    def record(self) -> str:
        """The file that is written last when training ends."""
        return f"{self.folder}/run.json"

    @property
    def weights(self) -> str:
        """The file for the trained model."""
        return f"{self.folder}/weights.safetensors"

    def predictions(self, partition: str) -> str:
        """The file for a partition's predictions. Its name changes with the audio, not with the labels."""
        key = digest(self.corpus.reported[partition].audio_key, self.median_frames)
        return f"{self.folder}/predictions/{partition}-{key[:16]}.safetensors"


def make_plan(experiment: Experiment, corpora: list[PreparedCorpus], device: str) -> list[Run]:
    """Seeds vary slowest, so that an interrupted plan has results for every method."""
    keys = {label: _method_key(choice) for label, choice in experiment.methods.items()}
    # An odd number of frames, so that the window is centred.
    median_frames = round(experiment.config.median_filter * FRAME_RATE) // 2 * 2 + 1
    runs = []
    for seed in range(experiment.config.seeds):
        for prepared in corpora:
            corpus = prepared.corpus
            setup = Setup(
                prepared.train.targets, corpus.per_clip, prepared.scale, prepared.floor, seed, device
            )
            data = prepared.train.key, prepared.monitor and prepared.monitor.key
            for label, choice in experiment.methods.items():
                key = digest(FORMAT, PRECISION, keys[label], data, vars(replace(setup, device="")))
                runs.append(Run(label, choice, prepared, setup, 1 if corpus.per_clip else median_frames, key))
    return runs


def _method_key(choice: Choice) -> str:
    method: Method = choice.build()
    # The data enter the key by content, so the code that prepares them need not.
    source = fingerprint(choice.cls), fingerprint(training, harness=False), live_values(choice.cls)
    feature = method.feature and method.feature.key
    return digest(choice.cls.__qualname__, choice.cls.name, method.settings(), feature, source)
