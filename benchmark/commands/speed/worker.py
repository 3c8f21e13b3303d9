"""The process of one measurement: it reads a job from its argument, and prints the result."""

import json
import re
import resource
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import data
from .commands import COMMANDS
from .job import Job, Lap, Sizes, clock, repeat

#: By a row's name, a function that makes its input and returns the work to time.
DataRows = Mapping[str, Callable[[Sizes], Callable[[], object]]]
NetworkRows = Callable[[Job, Lap], None]


def measure(
    job: Job, data_rows: DataRows = data.WORK, network_rows: NetworkRows | None = None
) -> tuple[float, int, int]:
    """The median seconds, the number of timed repeats, and the peak bytes of this process or of its GPU."""
    if job.name in COMMANDS:
        timing = clock(partial(repeat, COMMANDS[job.name](job.sizes)), job.repeats)
        return *timing, _largest_resident(resource.RUSAGE_CHILDREN)
    if job.name in data_rows:
        work = data_rows[job.name](job.sizes)
        with threadpool_limits(job.threads):
            return *clock(partial(repeat, work), job.repeats), _peak_memory()
    # Only here, so that torch is no part of the other rows' memory.
    from . import networks

    seconds, repeats, gpu_memory = networks.measure(job, network_rows or networks.run)
    return seconds, repeats, gpu_memory or _peak_memory()


def _peak_memory() -> int:
    # On Linux, getrusage also counts the memory of the process that started this one.
    status = Path("/proc/self/status")
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return 1024 * int(found[1])
    return _largest_resident(resource.RUSAGE_SELF)


def _largest_resident(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(data_rows: DataRows = data.WORK, network_rows: NetworkRows | None = None) -> None:
    """Time lubench's rows, or the baselines that are given."""
    fields = json.loads(sys.argv[1])
    job = Job(**fields | {"sizes": Sizes(**fields["sizes"])})
    print(json.dumps(measure(job, data_rows, network_rows)))


if __name__ == "__main__":
    main()
