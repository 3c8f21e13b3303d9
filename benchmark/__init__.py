"""A benchmark harness for label uncertainty in speech emotion recognition.

The public names are listed in `__init__.pyi`. They are imported on first use, so that `lubench --help` loads
no heavy library.
"""

import lazy_loader

from . import base  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
