"""The top-level statements that a class, function or module depends on. In doubt, a statement counts."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import lubench
from lubench.statements import IMPORTERS, Chain, Source, Statement, parse

Reader = Callable[[ModuleType], Source]

# Nothing in these can move a prediction.
_PLUMBING = {"lubench.cache", "lubench.errors", "lubench.files", "lubench.fingerprint"}
# A file in the methods or datasets folder may be a user's, so it is read as a plugin is.
_HARNESS = re.compile(r"lubench($|\.(?!(methods|datasets)\.(?!neural\b)))")
# These find code by a name that is known only at run time.
_REFLECTIVE_BUILTINS = {"globals", "locals", "eval", "exec"}
_REFLECTIVE = {*IMPORTERS, "__subclasses__", "__globals__", "f_globals", "getmodule"}


def reach(objects: Sequence[Any], harness: bool, read: Reader) -> dict[ModuleType, list[str]] | None:
    """The code that counts in each module visited, in a fixed order. None if an object has no file."""
    homes = [home for thing in objects if (home := inspect.getmodule(thing)) and _is_python(home)]
    if len(homes) < len(objects):
        return None
    walk = _Walk(homes, harness, read)
    for thing in objects:
        for each in _ancestry(thing):
            walk.start(each)
    try:
        return walk.finish()
    except FileNotFoundError:
        return None


def _ancestry(thing: Any) -> list[Any]:
    """A class with its bases and borrowed functions, which its source may get without naming them."""
    if not isinstance(thing, type):
        return [thing]
    borrowed = (
        member
        for cls in thing.__mro__
        for member in vars(cls).values()
        if isinstance(member, FunctionType) and member.__module__ != cls.__module__
    )
    return [*thing.__mro__, *borrowed]


class _Walk:
    """Follows names from statement to statement. Each step is queued, and is taken once."""

    def __init__(self, homes: list[ModuleType], harness: bool, read: Reader) -> None:
        self.homes, self.harness, self.read = homes, harness, read
        self.packages = {home.__name__.partition(".")[0] for home in homes}
        self.counts = cache(self._counts)
        self.sources: dict[ModuleType, Source] = {}
        #: The users' modules that each import runs. Their order counts even if the imported name does not.
        self.loads: dict[tuple[ModuleType, Statement], list[str]] = {}
        self.steps: list[tuple[Any, ...]] = []
        self.seen: set[tuple[Any, ...]] = set()
        self.reflective = False

    def start(self, thing: Any) -> None:
        """Count the definition of `thing`, or its whole module if it has no top-level name."""
        if (home := inspect.getmodule(thing)) and self.counts(home.__name__):
            name = getattr(thing, "__qualname__", "<locals>")
            self._load(home.__name__)
            self._queue(self._attribute, home, () if "<locals>" in name else (name.partition(".")[0],))

    def finish(self) -> dict[ModuleType, list[str]]:
        """Take every step, and return the texts that count."""
        for done, (step, *arguments) in enumerate(self.steps, 1):
            step(*arguments)
            if self.reflective and done == len(self.steps):
                for module in self.sources:
                    if not _HARNESS.match(module.__name__):
                        self._queue(self._whole, module)
        # A plugin's module is named after its path, so a home's place stands in for its name.
        names = {module: module.__name__ for module in self.sources if _is_python(module)}
        names |= {home: str(self.homes.index(home)) for home in self.homes}
        code = {module: self._texts(module) for module in sorted(names, key=names.__getitem__)}
        return {module: texts and [names[module], *texts] for module, texts in code.items()}

    def _texts(self, module: ModuleType) -> list[str]:
        texts: list[str] = []
        for statement in self.sources[module].statements:
            texts += [name for name in self.loads.get((module, statement), []) if name not in texts]
            if (self._statement, module, statement) in self.seen:
                texts.append(statement.text)
        return texts

    def _queue(self, *step: Any) -> None:
        if step not in self.seen:
            self.seen.add(step)
            self.steps.append(step)

    def _counts(self, name: str) -> bool:
        if any(home.__name__ == name for home in self.homes):
            return True
        if _HARNESS.match(name):
            return self.harness and name not in _PLUMBING
        top = name.partition(".")[0]
        return top == "lubench" or top in self.packages or is_users(top)

    def _import(self, name: str) -> ModuleType | None:
        parent, _, last = name.rpartition(".")
        if not self.counts(name):
            return None
        # Importing a submodule would replace its package's attribute of that name.
        if name in sys.modules or last in getattr(sys.modules.get(parent), "__dict__", ()):
            return sys.modules.get(name)
        with suppress(ImportError):  # an attribute, or an optional module that is absent
            return importlib.import_module(name)
        return None

    def _enter(self, module: ModuleType) -> Source:
        """A module's source. The statements that may do more than bind a name count from now on."""
        if module not in self.sources:
            source = self.sources[module] = self.read(module) if _is_python(module) else parse(b"")
            for each in source.statements:
                if each.is_import:
                    self.loads[module, each] = self._load_imports(module, each)
                if _is_for_effect(each, source) if each.is_import else each.has_effects(module):
                    self._queue(self._statement, module, each)
        return self.sources[module]

    def _load(self, name: str) -> list[str]:
        """Enter the users' modules that importing `name` runs, and return their names."""
        if not name or _HARNESS.match(name) or not self.counts(name):
            return []
        loaded = self._load(name.rpartition(".")[0])
        if module := self._import(name):
            self._queue(self._enter, module)
            loaded.append(name)
        return loaded

    def _load_imports(self, module: ModuleType, statement: Statement) -> list[str]:
        names = (".".join((_absolute(module, each.loaded), *each.path)) for each in statement.imports)
        return [loaded for name in names for loaded in self._load(name)]

    def _statement(self, module: ModuleType, statement: Statement) -> None:
        self._load_imports(module, statement)
        binders = self.sources[module].binders
        for chain in statement.uses:
            if chain[0] in _REFLECTIVE_BUILTINS or not _REFLECTIVE.isdisjoint(chain):
                self._queue(self._reflect, module)
            self._through(module, statement, chain)
            if chain[0] in binders or "*" in binders:
                self._queue(self._name, module, chain)
        for name in statement.requests:
            self._queue(self._follow, _absolute(module, name), ())

    def _name(self, module: ModuleType, chain: Chain) -> None:
        """Count all that may bind a global name."""
        binders = self._enter(module).binders
        for statement in (*binders.get(chain[0], ()), *binders.get("*", ())):
            self._queue(self._statement, module, statement)
            self._through(module, statement, chain)

    def _through(self, module: ModuleType, statement: Statement, chain: Chain) -> None:
        """Follow `chain` through the imports in `statement`."""
        for each in statement.imports:
            if each.name in (chain[0], "*"):
                name, star = _absolute(module, each.module), each.name == "*"
                path = chain if star else (*each.path, *chain[1:])
                if (name, *path[:1]) == ("sys", "modules") or not _REFLECTIVE.isdisjoint(path):
                    self._queue(self._reflect, module)
                if name == "lubench" or self.counts(name):
                    self._queue(self._follow, name, path, star)

    def _follow(self, name: str, chain: Chain, star: bool = False) -> None:
        """Count an attribute of the module called `name`. A star import may or may not provide it."""
        if name == "lubench":
            self._facade(chain, star)
        elif module := self._import(name):
            if star:
                self._name(module, ("__all__",))
            if not star or chain[0] in vars(module) or "__getattr__" in vars(module):
                self._attribute(module, chain)

    def _facade(self, chain: Chain, star: bool) -> None:
        if not chain or chain[0] == "__dict__":
            for name in lubench._HOMES:
                self._facade((name,), star)
        elif chain[0] != "run" and (chain[0] in lubench._HOMES or not star):
            home = lubench._HOMES.get(chain[0], chain[0])
            self._follow(f"lubench.{home}", chain[1:] if home == chain[0] else chain)

    def _attribute(self, module: ModuleType, chain: Chain) -> None:
        """Count an attribute, or the whole module if `chain` is empty or no statement accounts for it."""
        package = "__path__" in vars(module)
        if chain:
            self._name(module, chain)
            binders, name = self.sources[module].binders, f"{module.__name__}.{chain[0]}"
            if package and self._import(name):
                self._queue(self._follow, name, chain[1:])
                return
            if chain[0] in binders or ("*" in binders and chain[0] in vars(module)):
                return
        self._queue(self._whole, module)
        # A package also holds whichever of its modules have been imported.
        self.reflective |= package and not _HARNESS.match(module.__name__)

    def _whole(self, module: ModuleType) -> None:
        for statement in self._enter(module).statements:
            self._queue(self._statement, module, statement)
            for each in statement.imports:
                if each.name in statement.binds:
                    path = () if each.name == "*" else each.path
                    self._queue(self._follow, _absolute(module, each.module), path)

    def _reflect(self, module: ModuleType) -> None:
        """Count all that a module may find by a computed name."""
        self._queue(self._whole, module)
        names: list[str] = []
        if not _HARNESS.match(module.__name__):
            self.reflective = True
            names = [value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)]
        elif module.__name__ == "lubench.registry":
            folder = importlib.import_module("lubench.methods").__path__
            names = [found.name for found in pkgutil.iter_modules(folder, "lubench.methods.")]
        for name in names:
            self._queue(self._follow, name, ())


def _is_for_effect(statement: Statement, source: Source) -> bool:
    """Whether an import is from `__future__`, or is a plain import of a library that the file never names."""
    each = statement.imports[0]
    if each.path or each.name != each.module:
        return each.module == "__future__"
    return not (each.name in source.named or each.name in sys.stdlib_module_names or each.name == "lubench")


def _absolute(module: ModuleType, name: str) -> str:
    try:
        return importlib.util.resolve_name(name, module.__package__)
    except ImportError:  # a relative import outside a package finds nothing
        return "builtins"


def _is_python(module: ModuleType) -> bool:
    return str(getattr(module, "__file__", None)).endswith(".py")


def is_users(package: str) -> bool:
    """Whether a top-level module lies outside the standard library and the installed libraries."""
    if package in sys.stdlib_module_names or package == "__main__":
        return False
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module that was made at run time
        return False
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("purelib"))
