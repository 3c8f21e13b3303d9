import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from helpers import PAPER_METHODS, ROOT
from lubench.base.fingerprint import fingerprint, source_hash
from lubench.models.registry import Registry

CLASS = "class A:\n    def f(self): return {}\n"
TWO = "def f(): return 1\ndef g(): return <1|2>"
REGISTERS = "SEEN = []\nclass Base:\n    def __init_subclass__(cls): SEEN.append(cls)\n"


def case(uses, before="", **others):
    """A file `plugin` whose class A returns `uses`. `<old|new>` marks the edit, and `__` a folder."""
    return {"plugin": f"{before}\n{CLASS.format(uses)}", **others}


COUNTS = {
    "own body": case("<1|2>"),
    "constant": case("X", "X = <1|2>"),
    "through functions": case("h()", f"{TWO}\ndef h(): return g()"),
    "default": case("h()", "X = <1|2>\ndef h(x=X): return x"),
    "second binding": case("X", "X = 0\nX = <1|2>"),
    "order of bindings": case("X", "<X = 1; X = 2|X = 2; X = 1>"),
    "unpacking": case("Y", "X, Y = 0, <1|2>"),
    "walrus": case("Y", "X = (Y := <1|2>)"),
    "shadowed builtin": case("abs(1)", "<|abs = str>"),
    "base": {"plugin": "class B: x = <1|2>\nclass A(B): pass"},
    "decorator": {"plugin": "def d(c):\n    c.x = <1|2>\n    return c\n@d\nclass A: pass"},
    "library name": case("f", "from math import <sin|cos> as f"),
    "library star": case("sin", "from <math|cmath> import *"),
    "library for effect": case("1", "<|import scipy.special>"),
    "future": case("1", "<|from __future__ import annotations>"),
    "import": case("g", "from h import g", h=TWO),
    "alias": case("k", "from h import g as k", h=TWO),
    "attribute": case("h.g", "import h", h=TWO),
    "module alias": case("k.g", "import h as k", h=TWO),
    "star": case("g", "from h import *", h=TWO),
    "two stars": case("h.g", "import h", h="from k import *", k=TWO),
    "star's list": case("g", "g = 0\nfrom h import *", h="__all__ = ['f', <|'g'>]\nf = g = 1"),
    "local import": {"plugin": "class A:\n    def f(self):\n        from h import g\n        g()", "h": TWO},
    "guarded import": case("h.g", "try: import h\nexcept ImportError: h = None", h=TWO),
    "re-export": case("g", "from p import g", p____init__="from .m import g", p__m=TWO),
    "submodule": case("p.m.g", "import p.m", p____init__="", p__m=TWO),
    "from a package": case("m.g", "from p import m", p____init__="", p__m=TWO),
    "namespace package": case("p.m.g", "import p.m", p__m=TWO),
    "named as its module": case("g", "from p import g", p____init__="from .g import g", p__g=TWO),
    "cycle": case("h.f", "import h", h="import k\ndef f(): k.f()", k="import h\ndef f(): h.f(<1|2>)"),
    "swapped modules": case("h.X - k.X", "import h, k", h="X = <1|2>", k="X = <2|1>"),
    "call": case("1", f"{TWO}\ng()"),
    "assigned call": case("1", f"{TWO}\nX = g()"),
    "call in a default": case("1", f"{TWO}\ndef h(x=g()): pass"),
    "call in a class": case("1", f"{TWO}\nclass B: x = g()"),
    "own constructor": case("1", "class B:\n    def __init__(self): <1+1|1+2>\nX = B()"),
    "attribute assignment": {"plugin": "class A: pass\nA.x = <1|2>"},
    "item assignment": case("X", "X = {}\nX[0] = <1|2>"),
    "assignment in a class": case("X", "X = {}\nclass B: X[0] = <1|2>"),
    "augmented alias": case("X", "X = []\nY = X\nY += [<1|2>]"),
    "loop": case("1", "for i in [<1|2>]: pass"),
    "if": case("1", "if <1|0>: X = 1"),
    "global": case("X", "X = 0\ndef h():\n    global X\n    X = <1|2>"),
    "unknown decorator": case("1", "def d(f): pass\n@d\ndef h(): return <1|2>"),
    "disguised decorator": case("1", "def cache(f): pass\n@cache\ndef h(): return <1|2>"),
    "subclass hook": case("SEEN", f"{REGISTERS}class B(Base): x = <1|2>"),
    "inherited metaclass": case(
        "1", "from h import B\nclass C(B): x = <1|2>", h="class M(type): pass\nB = M('B', (), {})"
    ),
    "effect of an import": case("1", "from h import f", h=f"{TWO}\ng()"),
    "effect of a package": case("f", "from p.m import f", p____init__="str(<1|2>)", p__m="f = 1"),
    "effect of a submodule": case("1", "from p import m", p____init__="", p__m="str(<1|2>)"),
    "order of imports": case("1", "from <h|k> import f\nfrom <k|h> import f", h="f = id(1)", k="f = id(2)"),
    "bare module": case("[h]", "import h", h=TWO),
    "getattr": case("getattr(h, 'g')", "import h", h=TWO),
    "getattr on a package": case("getattr(p, 'm').g", "import p.m", p____init__="", p__m=TWO),
    "module's dict": case("h.__dict__", "import h", h=f"from math import *\n{TWO}"),
    "module's getattr": case("h.x", "import h", h="def __getattr__(name): raise AttributeError(<1|2>)"),
    "globals": case("globals()['g']", TWO),
    "eval": case("eval('h.g')", "import h", h=TWO),
    "vars": case("X['g']", f"{TWO}\nX = vars()"),
    "sys.modules": case("s.modules[__name__].g", f"import sys as s\n{TWO}"),
    "import_module": case("import_module('h').g", "from importlib import import_module", h=TWO),
    "computed import": case("X.g", "from importlib import import_module as i\nX = i('H'.lower())", h=TWO),
    "subclasses": case(
        "find()",
        "from h import B, find\nclass C(B): x = <1|2>",
        h="class B: pass\ndef find(): B.__subclasses__()",
    ),
    "made in a function": {"plugin": f"{TWO}\ndef make():\n    class A: pass\n    return A\nA = make()"},
    "base found at run time": {
        "plugin": "class A(__import__('H'.lower()).B): pass",
        "h": "class B: x = <1|2>",
    },
    "borrowed function": {
        "plugin": f"{TWO}\nimport h\nA = h.make(g)",
        "h": "def make(g): return type('A', (), {'g': g})",
    },
}
DOES_NOT_COUNT = {
    "comment": case("1", "# <one|two>"),
    "layout": case("<(1+2)|1 + 2>"),
    "docstrings": {"plugin": "'<a|b>'\nclass A:\n    '<a|b>'\n    async def f(self):\n        '<a|b>'"},
    "file not imported": case("1", h="str(<1|2>)"),
}


def write(folder, files, side):
    for name, marked in files.items():
        path = folder / f"{name.replace('__', '/', 1)}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(re.sub(r"<([^<>|]*)\|([^<>|]*)>", lambda match: match[1 + side], marked))


def hash_of(folder):
    """The source hash of `plugin.A`, freshly imported from `folder`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            return source_hash(importlib.import_module("plugin").A)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in {"plugin", "h", "k", "p"}]:
                del sys.modules[name]


def is_changed(tmp_path, files):
    found = []
    for side in (0, 1):
        write(tmp_path / str(side), files, side)
        found.append(hash_of(tmp_path / str(side)))
    assert None not in found
    return found[0] != found[1]


def python(code, folder, **environment):
    command = [sys.executable, "-B", "-c", textwrap.dedent(code)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | environment))


@pytest.mark.parametrize("name", COUNTS)
def test_an_edit_within_reach_counts(tmp_path, name):
    assert is_changed(tmp_path, COUNTS[name])


@pytest.mark.parametrize("name", DOES_NOT_COUNT)
def test_an_edit_out_of_reach_does_not_count(tmp_path, name):
    assert not is_changed(tmp_path, DOES_NOT_COUNT[name])


def test_code_with_no_file_matches_nothing():
    typed = type("Typed", (), {"__module__": "nowhere"})
    assert source_hash(typed) is None
    assert fingerprint(typed) != fingerprint(typed)


def test_only_the_fingerprint_tells_that_a_file_was_edited_while_the_process_ran(tmp_path):
    write(tmp_path, case("1"), 0)
    start = "import json, pathlib, time, plugin, lubench.base.fingerprint as f"
    touch = "time.sleep(0.05); pathlib.Path('plugin.py').touch()"
    show = "print(json.dumps([f.source_hash(plugin.A), f.fingerprint(plugin.A)]))"
    calm, edited = python(f"{start}; {show}", tmp_path), python(f"{start}; {touch}; {show}", tmp_path)
    assert calm[0] == calm[1] == edited[0] != edited[1]


USERS = {
    "facade": "import lubench\ndef A(): return lubench.losses.gaussian_kl",
    "module": "from lubench import losses\ndef A(): return losses.student_t_kl",
}
SHARED = {
    ("losses.py", "student_t_kl"): {*PAPER_METHODS, "huber", *USERS},
    ("methods/neural/batches.py", "cut"): {*PAPER_METHODS, "huber"},
    ("methods/t_lu.py", "loss"): {"t-lu"},
    ("engine/runner.py", "run_plan"): set(),
}
# One process tries every edit, since importing torch takes seconds.
EDIT_EACH = f"""
    import importlib, json, pathlib, re, sys

    def hashes():
        for name in [name for name in sys.modules if name.split(".")[0] in {["lubench", "huber", *USERS]}]:
            del sys.modules[name]
        from lubench.base.fingerprint import source_hash
        from lubench.models.registry import Registry
        methods = Registry().methods
        things = {{name: methods[name] for name in {["constant", *PAPER_METHODS]}}}
        things |= {{name: importlib.import_module(name).A for name in {list(USERS)}}}
        things["huber"] = importlib.import_module("huber").Huber
        return {{name: source_hash(thing) for name, thing in things.items()}}

    found = [hashes()]
    for file, function in {list(SHARED)}:
        path = pathlib.Path("lubench", file)
        before = path.read_text()
        path.write_text(re.sub(rf"(def {{function}}\\(.*)\\)", r"\\1, edited=0)", before))
        found.append(hashes())
        path.write_text(before)
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def edited_copy(tmp_path_factory):
    """The hashes in a copy of the package: as it is, and after each edit."""
    folder, ignore = tmp_path_factory.mktemp("copy"), shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "benchmark", folder / "lubench", ignore=ignore)
    for name in ("configs", "datasets", "methods"):
        shutil.copytree(ROOT / name, folder / "lubench" / name, ignore=ignore)
    shutil.copy(ROOT / "examples/huber.py", folder)
    write(folder, USERS, 0)
    original, *edited = python(EDIT_EACH, folder, PYTHONHASHSEED="1")
    return original, dict(zip(SHARED, edited, strict=True))


@pytest.mark.parametrize("edit", SHARED, ids=lambda edit: edit[1])
def test_editing_a_shared_function_changes_just_the_code_that_imports_it(edited_copy, edit):
    original, edited = edited_copy
    assert {name for name in original if edited[edit][name] != original[name]} == SHARED[edit]


def test_hashes_depend_on_neither_the_path_nor_the_process(edited_copy):
    registry = Registry()
    registry.add_file(ROOT / "examples/huber.py")
    for name in ("constant", "huber", *PAPER_METHODS):
        assert source_hash(registry.methods[name]) == edited_copy[0][name]
