"""The process of one measurement: it reads a job from its argument, and prints the result."""

import json
import re
import resource
import sys
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import data
from .job import Job, Sizes, clock, repeat


def measure(job: Job) -> tuple[float, int, int]:
    """The median seconds, the number of timed repeats, and the peak bytes of this process or of its GPU."""
    if job.name in data.WORK:
        work = data.WORK[job.name](job)
        with threadpool_limits(job.threads):
            return *clock(partial(repeat, work), job.repeats), _peak_memory()
    # Only here, so that torch is no part of the other rows' memory.
    from . import networks

    seconds, repeats, gpu_memory = networks.measure(job)
    return seconds, repeats, gpu_memory or _peak_memory()


def _peak_memory() -> int:
    # On Linux, getrusage also counts the memory of the process that started this one.
    status = Path("/proc/self/status")
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return 1024 * int(found[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    fields = json.loads(sys.argv[1])
    print(json.dumps(measure(Job(**fields | {"sizes": Sizes(**fields["sizes"])}))))
