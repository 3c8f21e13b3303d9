"""What decides how a method trains: as a key for its runs, and as a check in another process."""

from dataclasses import dataclass

from lubench import randomness, training
from lubench.choice import Choice
from lubench.files import digest
from lubench.fingerprint import code_hash, files_reached, fingerprint, live_values, source_hash
from lubench.method import Learner
from lubench.wrapper import Wrapper


@dataclass(frozen=True)
class Identity:
    """A method as it was planned. `key` hashes its settings and code, and `feature` is its feature's key."""

    key: str
    feature: str | None
    #: Hashes that are equal in any process with the same settings, variables and code.
    settings: str
    variables: str
    source: str | None
    #: For a class that travels in a pickle, in place of `source`: the files that it needs, and their hashes.
    files: dict[str, str]

    @classmethod
    def of(cls, choice: Choice) -> "Identity":
        method: Learner = choice.build()
        feature = method.feature.key if method.feature else None
        values = digest(method.settings()), live_values(_own(choice))
        # The data enter a run's key by content, so the code that prepares them need not.
        source = fingerprint(choice.cls), fingerprint(training, randomness, harness=False)
        key = digest(choice.cls.__qualname__, choice.cls.name, values, feature, source)
        if _own(choice).__module__ == "__main__" or "<locals>" in _own(choice).__qualname__:
            return cls(key, feature, *values, None, files_reached(choice.cls))
        return cls(key, feature, *values, _source(choice), {})

    def holds(self, choice: Choice) -> bool:
        """Whether this process would train what was planned."""
        if digest(choice.build().settings()) != self.settings:
            return False
        if self.source is None:
            return all(code_hash(file) == hashed for file, hashed in self.files.items())
        return (self.variables, self.source) == (live_values(_own(choice)), _source(choice))


def _source(choice: Choice) -> str:
    return digest(source_hash(choice.cls), source_hash(training, randomness, harness=False))


def _own(choice: Choice) -> type:
    """The class that may be a user's: of a wrapper, its base."""
    return choice.cls.base if issubclass(choice.cls, Wrapper) else choice.cls
