"""plan.json: which stored runs make up the folder's tables, and what the tables must say about them."""

from dataclasses import asdict, dataclass

from lubench.store import Store


@dataclass(frozen=True)
class Entry:
    """One run on one reported partition. `run`, `predictions` and `labels` are paths in the folder."""

    train_corpus: str
    test_corpus: str
    partition: str
    method: str
    seed: int
    status: str
    reason: str
    run: str
    predictions: str
    labels: str


@dataclass(frozen=True)
class Section:
    """One reported partition. `best` holds the best possible scores by target and metric, if known."""

    train_corpus: str
    test_corpus: str
    partition: str
    targets: list[str]
    notes: list[str]
    best: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Record:
    """A plan as it was carried out. `methods` holds each one's settings that differ from its defaults."""

    name: str
    description: str
    seeds: int
    methods: dict[str, dict[str, object]]
    anchors: list[str]
    sections: list[Section]
    entries: list[Entry]

    def write(self, store: Store) -> None:
        store.write_json("plan.json", asdict(self))

    @classmethod
    def read(cls, store: Store) -> "Record":
        content = store.read_json("plan.json")
        del content["format"]
        content["sections"] = [Section(**section) for section in content["sections"]]
        content["entries"] = [Entry(**entry) for entry in content["entries"]]
        return cls(**content)
