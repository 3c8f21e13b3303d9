"""The methods in a figure, each with a short name and the look that it has everywhere."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ...storage.plan_record import spelled
from ..colours import looks
from ..results import Results
from .canvas import short

_MOST_METHODS = 12


class MethodStyles:
    """`names` are distinct, and `remark` says what they and the figure leave out."""

    def __init__(self, results: Results, methods: Iterable[str]) -> None:
        wanted, about = set(methods), results.record.about
        everyone = [method for method in results.record.methods if method in wanted]
        self._looks = looks(list(results.record.methods))
        self.methods = everyone[:_MOST_METHODS]
        names, keys = {}, dict[str, None]()
        for method in self.methods:
            axes = {axis: value for axis, value in about[method].axes.items() if f"{axis}=" in method}
            names[method] = short(method.replace(spelled(axes), ", ".join(map(str, axes.values()))), 40)
            keys |= dict.fromkeys(axes)
        uses = Counter(names.values())
        self.names = {m: name + f" #{n}" * (uses[name] > 1) for n, (m, name) in enumerate(names.items(), 1)}
        remarks = {
            f"In brackets: {', '.join(keys)}.": bool(keys),
            "# is the place among those shown.": len(uses) < len(names),
            f"The first {_MOST_METHODS} of {len(everyone)} methods.": len(everyone) > _MOST_METHODS,
        }
        self.remark = " ".join(text for text, applies in remarks.items() if applies)

    def place(self, method: str) -> int:
        """Among all of the plan's methods."""
        return list(self._looks).index(method)

    def line(self, method: str) -> dict[str, Any]:
        look = self._looks[method]
        return {"color": look.colour, "marker": look.marker, "linestyle": (0, look.dashes or None)}

    def point(self, method: str) -> dict[str, Any]:
        return self.line(method) | {"linestyle": "none"}

    @property
    def legend(self) -> dict[str, Any]:
        return {name: self.line(method) for method, name in self.names.items()}
