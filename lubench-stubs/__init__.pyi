# For editors, which cannot follow the folder mapping in pyproject.toml from `lubench` to benchmark/.
from benchmark import *
