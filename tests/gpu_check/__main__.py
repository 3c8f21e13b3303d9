"""Run as `python tests/gpu_check`."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).absolute().parents[1])

from gpu_check.command import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
