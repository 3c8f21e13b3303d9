"""One package for each task, with all that differs between tasks."""
