"""What a Slurm job does on its node."""

import os
import pickle
import signal
import time
from dataclasses import asdict, dataclass
from typing import Any

from ..base.errors import UserError, explain
from ..base.hardware import has_bfloat16
from ..storage.store import Store
from ..study.allocation import Allocation
from .batch import Receiver
from .execution import Outcome


def report_file(job: str) -> str:
    """Where a job leaves its outcome."""
    return f"slurm/{job}_outcome.json"


@dataclass
class Task:
    """One run of a stored shipment. `folder` is the run's."""

    store: Store
    shipment: str
    index: int
    folder: str
    allocation: Allocation

    def __call__(self) -> None:
        import submitit

        job, device = submitit.JobEnvironment(), self.allocation.devices[0]
        self._started, self._found = time.monotonic(), self._saved()
        _leave_at_once_when_requeued(job._usr_sig())
        try:
            receiver = Receiver(pickle.loads((self.store.root / self.shipment).read_bytes()))
            reduced = receiver.runs[self.index].setup.precision == "bfloat16"
            if reduced and self.allocation.automatic and not has_bfloat16(device):
                raise UserError(f"the node {job.hostname} lacks bfloat16. Set precision=float32.")
            outcome = receiver.execute(self.index, device, lambda epoch, of: print(f"epoch {epoch} of {of}"))
            if outcome is None:
                raise UserError("its code, or a variable that it reads, is not what the plan was made from")
        except Exception as error:
            outcome = Outcome("failed", explain(error))
        self.store.write_json(report_file(job.job_id), asdict(outcome))

    def checkpoint(self) -> Any:
        """submitit calls this before it requeues the job. The run's own checkpoints carry its state."""
        import submitit

        assert self.allocation.slurm
        # The time limit's signal comes up to 150 s early, and never in the first third.
        limit = 60 * self.allocation.slurm.minutes
        if time.monotonic() - self._started > max(limit - 180, limit / 3) and self._saved() == self._found:
            raise UserError("it saved nothing in its time, so it would never end. Raise slurm.minutes.")
        return submitit.helpers.DelayedSubmission(self)

    def _saved(self) -> dict[str, int]:
        names = self.store.find(f"{self.folder}/**/*.safetensors")
        return {name: (self.store.root / name).stat().st_mtime_ns for name in names}


def _leave_at_once_when_requeued(number: int) -> None:
    """submitit's handler ends in SystemExit, which would count as the method's failure."""
    requeue: Any = signal.getsignal(number)

    def handle(*arguments: Any) -> None:
        try:
            requeue(*arguments)
        except SystemExit:
            os._exit(1)

    signal.signal(number, handle)
