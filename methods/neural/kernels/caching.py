"""Compiled kernels on disk, in numba's usual folders, safe for workers that start together."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(cache=True, **options)`. Where no folder is writable, each process compiles for itself."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(**options)(function)
        with suppress(RuntimeError):
            kernel._cache = cache = FunctionCache(function)
            # numba looks only at the function's own file, but kernels inline code from the others.
            sources = [
                file.read_bytes() for file in sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
            ]
            cache._cache_file = _Files(cache.cache_path, cache._impl.filename_base, sources)
        return kernel

    return decorate


class _Files(IndexDataCacheFile):
    """Names each file after all that its code depends on.

    numba numbers them in an index, so two processes can give one number to different code.
    """

    def __init__(self, folder: str, name: str, sources: list[bytes]) -> None:
        super().__init__(folder, name, None)
        self.name, self.sources = name, hashlib.sha256(b"".join(sources)).hexdigest()

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):
            self._save_data(self._name(key), data)

    def _name(self, key: Any) -> str:
        # The key has the arguments' types and the processor's instruction sets.
        described = repr((key, self.sources, numba.__version__))
        return f"{self.name}.{hashlib.sha256(described.encode()).hexdigest()[:16]}.nbc"
