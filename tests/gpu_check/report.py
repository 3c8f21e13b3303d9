"""The file that a user can send. It is whole after each part, and names nobody."""

import getpass
import platform
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from lubench.base.files import write_atomically
from lubench.base.hardware import memory, versions
from lubench.base.parallel import cores

from .parts import ROOT, Result


class Report:
    def __init__(self, path: Path, card: str, parts: Sequence[str]) -> None:
        self.path, self.machine = path, _machine(card)
        self.verdicts = dict.fromkeys(parts, "not finished")
        self.results: dict[str, Result] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        self._write()

    @property
    def passed(self) -> bool:
        return all(name in self.results and self.results[name].passed for name in self.verdicts)

    def add(self, name: str, result: Result, seconds: float) -> str:
        """Write a part's result, and return its verdict."""
        self.results[name] = result
        self.verdicts[name] = f"{'passed' if result.passed else 'FAILED'} in {seconds:.0f} s"
        self._write()
        return f"{name}: {self.verdicts[name]}"

    def _write(self) -> None:
        blocks = ["# lubench's GPU check", _bullets(self.verdicts), "## Machine", _bullets(self.machine)]
        for name in filter(self.results.__contains__, self.verdicts):
            blocks += [f"## {name.capitalize()}", anonymous(self.results[name].text)]
        write_atomically(self.path, "\n\n".join(blocks) + "\n")


def anonymous(text: str) -> str:
    """`text` without the folders of its paths outside the project, and the user's and the host's names."""
    # A space would hide where a path ends, so the folders that are known go first.
    text = text.replace(f"{ROOT}/", "")
    for folder in sorted({str(ROOT), sys.prefix, sys.base_prefix, str(Path.home())} - {"/"}, key=len)[::-1]:
        text = text.replace(folder, "/folder")
    text = re.sub(r"[^\s'\"(]*/(site|dist)-packages/", "", text)
    text = re.sub(r"(?<![\w./)\]])(\.\.|~)?(/+[^\s/'\"]+)+/", ".../", text)
    names = {platform.node(), platform.node().partition(".")[0]}
    with suppress(OSError, KeyError):
        names.add(getpass.getuser())
    for name in sorted(names - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "NAME", text)
    return text


def _machine(card: str) -> dict[str, str]:
    if card == "cpu":
        found = {"card": "none. The CPU stood in, so this file says nothing about any GPU"}
    else:
        major, minor = torch.cuda.get_device_capability(card)
        name, size = torch.cuda.get_device_name(card), memory(card) / 1e9
        found = {
            "card": f"{name}, {size:.0f} GB, compute capability {major}.{minor}",
            "CUDA": f"{torch.version.cuda}, with cuDNN {torch.backends.cudnn.version()}",
        }
    return found | {"host": f"{cores()} cores, {memory('cpu') / 1e9:.0f} GB"} | versions()


def _bullets(items: dict[str, str]) -> str:
    return "\n".join(f"- {name}: {value}" for name, value in items.items())
