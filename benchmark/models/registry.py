"""Finding methods and corpora. Built-in ones come in by the same door as a user's."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ..base.errors import UserError, explain, place_of, unknown
from ..base.files import digest
from ..base.spelling import respell
from ..data.adapter import Adapter
from .family import Family
from .method import Learner
from .metric import Metric
from .wrapper import Wrapper

ENTRY_POINTS = "lubench.plugins"
_KINDS = Learner, Family, Adapter, Metric
_KIND_NAMES = "Method, Classifier, Adapter or Metric"


class Registry:
    """Every subclass of `Method`, `Classifier`, `Adapter` or `Metric` that has a `name` of its own.

    They come from the package's `methods` and `datasets` folders and from entry points. One of those that
    cannot load is listed in `problems`, and the rest go on.
    """

    def __init__(self) -> None:
        self.methods: dict[str, type[Learner | Family]] = {}
        self.corpora: dict[str, type[Adapter]] = {}
        self.metrics: dict[str, type[Metric]] = {}
        self.problems: list[str] = []
        self.files: list[Path] = []
        importlib.invalidate_caches()
        loaders: dict[str, Callable[[], Any]] = {
            found.name: partial(importlib.import_module, found.name)
            for package in ("lubench.methods", "lubench.datasets")
            for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
        }
        loaders |= {point.value: point.load for point in entry_points(group=ENTRY_POINTS)}
        for origin, load in loaders.items():
            try:
                self.add(load())
            except Exception as error:
                self.problems.append(f"{origin} cannot be loaded: {explain(error)}")

    def add(self, source: ModuleType | type) -> list[type]:
        """Register a class, or those that a module defines, and return them."""
        if isinstance(source, ModuleType):
            members = dict.fromkeys(cls for cls in vars(source).values() if isinstance(cls, type))
            own = [cls for cls in members if f"{cls.__module__}.".startswith(f"{source.__name__}.")]
            return [self.add(cls)[0] for cls in own if issubclass(cls, _KINDS) and "name" in vars(cls)]
        name = vars(source).get("name")
        if not issubclass(source, _KINDS) or not isinstance(name, str) or not name.strip():
            raise UserError(f"{source.__name__} must subclass {_KIND_NAMES}, and set its own `name`")
        if inspect.isabstract(source):
            raise UserError(
                f"{source.__name__} must define {' and '.join(sorted(source.__abstractmethods__))}"
            )
        source.setting_types()
        table: dict[str, Any] = self.corpora if issubclass(source, Adapter) else self.methods
        if issubclass(source, Metric):
            table, better = self.metrics, getattr(source, "better", None)
            if better not in ("higher", "lower") and not isinstance(better, int | float):
                raise UserError(f"{source.__name__} must set `better` to 'higher', 'lower' or a number")
        if table.setdefault(name, source) is not source:
            raise UserError(
                f"{source.__name__} has the name {name!r}, which {table[name].__name__} has taken"
            )
        return [source]

    def add_file(self, path: Path) -> list[type]:
        """Run a plugin file, and register what it defines."""
        module = load_plugin(path)
        self.files.append(path.absolute())
        try:
            found = self.add(module)
        except Exception as error:
            raise UserError(f"{path}: {explain(error)}") from error
        if not found:
            raise UserError(f"{path}: defines no subclass of {_KIND_NAMES} that sets its own `name`")
        return found

    def method(self, name: str, place: str) -> type[Learner | Family]:
        """The method called `name`. `place` says where the user wrote it."""
        outer, _, inner = (name, "", "") if name in self.methods else name.partition(":")
        found = self.methods.get(respell(outer, self.methods)) or self.refuse(
            "method", name, self.methods, place
        )
        if issubclass(found, Wrapper):
            base = respell(inner or found.default_base, self.methods)
            return found.around(self.methods.get(base) or self.refuse("method", base, self.methods, place))
        return self.refuse("method", name, self.methods, place) if inner else found

    def adapter(self, name: str, place: str) -> type[Adapter]:
        """The corpus adapter called `name`. `place` says where the user wrote it."""
        return self.corpora.get(name) or self.refuse("corpus", name, self.corpora, place)

    def refuse(self, kind: str, name: str, known: Iterable[str], place: str) -> NoReturn:
        """Report an unknown name, with the plugins that failed to load, since it may be in one of them."""
        raise UserError(" ".join([f"{place}: {unknown(kind, name, known)}", *self.problems]))


def load_plugin(path: Path) -> ModuleType:
    """Run a plugin file, as a module whose name is the same in every process. It may import its siblings."""
    if not path.is_file() or path.suffix != ".py":
        raise UserError(f"{path}: no such Python file")
    path = path.absolute()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"lubench_plugin_{digest(str(path))}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # From the source, because cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"{place_of(error, str(path))}: {explain(error)}") from error
    return module


def load_registry(
    plugins: Sequence[str | Path | type], others: Sequence[Path] = ()
) -> tuple[Registry, list[type]]:
    """A registry with `plugins` and `others` added, and the classes that `plugins` define."""
    registry = Registry()
    sources = [each if isinstance(each, type) else Path(each).resolve() for each in (*plugins, *others)]
    found = {
        s: registry.add(s) if isinstance(s, type) else registry.add_file(s) for s in dict.fromkeys(sources)
    }
    return registry, [cls for source in sources[: len(plugins)] for cls in found[source]]
