"""A module's source as top-level statements: what each one binds, names and runs on import."""

import ast
import builtins
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any

#: A dotted name, in its parts.
Chain = tuple[str, ...]
IMPORTERS = {"__import__", "import_module"}

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DECLARATIONS = (*_DEFINITIONS, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.Pass)
# These only wrap or store their arguments.
_INERT_CALLS = {
    *("abstractmethod", "classmethod", "staticmethod", "property", "cached_property", "contextmanager"),
    *("cache", "lru_cache", "partial", "dataclass", "field", "TypeVar", "no_grad", "inference_mode"),
}
_KNOWN_PACKAGES = {*sys.stdlib_module_names, "lubench", "sklearn", "torch"}


@dataclass(frozen=True)
class Import:
    """`name` stands for the attribute `path` of `module`, once `loaded` is imported. Both may be relative."""

    name: str
    module: str
    path: Chain
    loaded: str


class Statement:
    """One top-level statement, without its docstrings. An import is one statement for each name."""

    def __init__(self, node: ast.stmt) -> None:
        self.node = node
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.imports: list[Import] = []
        #: Every dotted name in it, local or not. One that starts from an expression begins with "".
        self.uses: set[Chain] = set()
        self.binds: set[str] = set()
        #: The modules that it asks `import_module` or `__import__` for, where it spells them out.
        self.requests: list[str] = []
        pending: list[ast.AST] = [node]
        while pending:
            pending += self._note(pending.pop())
        for each in _on_import(node, classes=False):
            if isinstance(each, _DEFINITIONS):
                self.binds.add(each.name)
            elif isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
                self.binds.add(each.id)
            elif isinstance(each, ast.Import | ast.ImportFrom):
                self.binds.update(found.name for found in _imports(each))

    @cached_property
    def text(self) -> str:
        """The code in one layout, with no comments."""
        return ast.unparse(self.node)

    def has_effects(self, module: ModuleType) -> bool:
        """Whether running it may do more than bind names. `module` says what its callees and bases are."""
        if self._runs is None:
            return True
        callees, bases = ([_value(module, chain) for chain in chains] for chains in self._runs)
        return not (all(map(_is_inert_call, callees)) and all(map(_is_inert_base, bases)))

    @cached_property
    def _runs(self) -> tuple[list[Chain], list[Chain]] | None:
        """What it calls and subclasses on import, or None if it does more than that and declare."""
        callees: list[ast.expr] = []
        bases: list[ast.expr] = []
        for node in _on_import(self.node, classes=True):
            if isinstance(node, ast.stmt) and not isinstance(node, _DECLARATIONS):
                return None
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                return None
            if isinstance(node, ast.Call):
                callees.append(node.func)
            if isinstance(node, _DEFINITIONS):
                decorators = (
                    each.func if isinstance(each, ast.Call) else each for each in node.decorator_list
                )
                callees += [each for each in decorators if _chain(each)[0][1:] != ("setter",)]
            if isinstance(node, ast.ClassDef):
                if node.keywords:
                    return None
                bases += [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
        return [_chain(callee)[0] for callee in callees], [_chain(base)[0] for base in bases]

    def _note(self, node: ast.AST) -> list[ast.AST]:
        """Record what `node` names, and return the nodes below it."""
        if isinstance(node, ast.Name | ast.Attribute):
            chain, start = _chain(node)
            self.uses.add(chain)
            return [] if chain[0] else [start]
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.imports += _imports(node)
        elif isinstance(node, ast.Global):
            self.binds.update(node.names)
        elif isinstance(node, _DEFINITIONS):
            node.body = _code(node.body) or [ast.Pass()]
        elif isinstance(node, ast.Call):
            callee = _chain(node.func)[0][-1]
            if callee == "vars" and not node.args:
                self.uses.add(("locals",))
            elif callee in IMPORTERS:
                self.requests += [str(each.value) for each in node.args[:1] if isinstance(each, ast.Constant)]
        elif isinstance(node, ast.Constant):
            return []
        return list(ast.iter_child_nodes(node))


class Source:
    """A file's statements in order, and by the names that they bind. A star import binds "*"."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.named = {chain[0] for statement in statements for chain in statement.uses}
        self.binders: dict[str, list[Statement]] = {}
        for statement in statements:
            for name in statement.binds:
                self.binders.setdefault(name, []).append(statement)


@cache
def parse(source: bytes) -> Source:
    """Read a file's content."""
    nodes: list[ast.stmt] = []
    for node in _code(ast.parse(source).body):
        if isinstance(node, ast.Import):
            nodes += [ast.Import([alias]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        else:
            nodes.append(node)
    return Source([Statement(node) for node in nodes])


def _code(body: list[ast.stmt]) -> list[ast.stmt]:
    return [
        node for node in body if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def _chain(node: ast.expr) -> tuple[Chain, ast.expr]:
    """The dotted name that `node` ends with, and the node that it starts from."""
    names: Chain = ()
    while isinstance(node, ast.Attribute):
        names, node = (node.attr, *names), node.value
    return (node.id if isinstance(node, ast.Name) else "", *names), node


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[Import]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield Import(alias.asname or alias.name, module, (alias.name,), module)
        else:
            top = alias.name.partition(".")[0]
            yield Import(alias.asname or top, alias.name if alias.asname else top, (), alias.name)


def _on_import(node: ast.AST, classes: bool) -> Iterator[ast.AST]:
    """`node` and all below it, except the bodies of functions and, if not `classes`, of classes."""
    yield node
    deferred: list[Any] = []
    if isinstance(node, _DEFINITIONS) and not (classes and isinstance(node, ast.ClassDef)):
        deferred = node.body
    elif isinstance(node, ast.Lambda):
        deferred = [node.body]
    for child in ast.iter_child_nodes(node):
        if child not in deferred:
            yield from _on_import(child, classes)


def _value(module: ModuleType, chain: Chain) -> Any:
    value = vars(module).get(chain[0], vars(builtins).get(chain[0]))
    for name in chain[1:]:
        value = getattr(value, name, None) if isinstance(value, ModuleType | type) else None
    return value


def _is_known(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _KNOWN_PACKAGES


def _is_inert_call(callee: Any) -> bool:
    # The constructors of parts and of scikit-learn's estimators only store their settings.
    maker = getattr(getattr(callee, "__init__", None), "__module__", "")
    if isinstance(callee, type) and f"{maker}.".startswith(("lubench.settings.", "sklearn.")):
        return True
    return _is_known(callee) and getattr(callee, "__name__", None) in _INERT_CALLS


def _is_inert_base(base: Any) -> bool:
    """Whether subclassing `base` runs no unknown code, which might put the subclass in a registry."""
    if not isinstance(base, type):
        return False
    return all(
        map(_is_known, [type(base), *(cls for cls in base.__mro__ if "__init_subclass__" in vars(cls))])
    )
