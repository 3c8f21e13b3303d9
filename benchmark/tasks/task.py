"""The contract of a task, and finding the tasks. Each is a package here, whose `task.py` defines `TASK`."""

from importlib import import_module

from ..reporting.results import ReportedTask


class Task(ReportedTask):
    """All that differs between tasks."""

    name: str


def find_task(name: str) -> Task:
    """The task of that name."""
    task: Task = import_module(f"{__package__}.{name}.task").TASK
    return task
