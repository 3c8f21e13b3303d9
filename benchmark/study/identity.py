"""What decides how a method trains: as a key for its runs, and as a check in another process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..base import randomness
from ..base.files import digest
from ..base.fingerprint import code_hash, fingerprint, loaded_hash, source_files, source_hash
from ..base.inputs import Inputs
from ..base.variables import variables_hash
from ..models import fitting
from ..models.component import ComponentSpec
from ..models.method import Learner
from ..models.wrapper import Wrapper


@dataclass(frozen=True)
class Identity:
    """A method as it was planned. `key` hashes its settings and code, and is the same on every machine.

    `feature` is its feature's key, which may depend on how the machine rounds.
    """

    key: str
    feature: str | None
    inputs: Inputs
    #: Hashes that are equal in any process with the same settings, variables and code.
    settings: str
    variables: str
    source: str | None
    #: For a class that travels in a pickle, in place of `source`: the files that it needs, and their hashes.
    files: dict[Path, str]

    @classmethod
    def of_all(cls, choices: Mapping[str, ComponentSpec]) -> dict[str, Identity]:
        """By label. Trying a feature may set the variables that it names, so that comes last."""
        methods: dict[str, Learner] = {label: choice.build() for label, choice in choices.items()}
        found = {label: cls._of(choice, methods[label]) for label, choice in choices.items()}
        features = {label: method.feature for label, method in methods.items() if method.feature}
        return found | {label: replace(found[label], feature=each.key) for label, each in features.items()}

    @classmethod
    def _of(cls, choice: ComponentSpec, method: Learner) -> Identity:
        own, feature = _own(choice), method.feature
        values = digest(method.settings()), variables_hash(own)
        # The data enter a run's key by content, so the code that prepares them need not.
        source = fingerprint(choice.cls), fingerprint(fitting, randomness, harness=False)
        key = digest(choice.cls.__qualname__, choice.cls.name, values, feature and feature.definition, source)
        planned = key, None, Inputs(choice.cls, method.settings(), "method")
        if own.__module__ == "__main__" or "<locals>" in own.__qualname__:
            files = (source_files(choice.cls) or {}).items()
            return cls(
                *planned, *values, None, {f: loaded_hash(f) for name, f in files if name != "__main__"}
            )
        return cls(*planned, *values, _source(choice), {})

    def holds(self, choice: ComponentSpec) -> bool:
        """Whether this process would train what was planned."""
        if digest(choice.build().settings()) != self.settings:
            return False
        if self.source is None:
            return all(code_hash(file) == hashed for file, hashed in self.files.items())
        return (self.variables, self.source) == (variables_hash(_own(choice)), _source(choice))


def _source(choice: ComponentSpec) -> str:
    return digest(source_hash(choice.cls), source_hash(fitting, randomness, harness=False))


def _own(choice: ComponentSpec) -> type:
    """The class that may be a user's: of a wrapper, its base."""
    return choice.cls.base if issubclass(choice.cls, Wrapper) else choice.cls
