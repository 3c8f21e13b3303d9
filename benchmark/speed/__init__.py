"""`lubench speed`: the training step, timed beside a plain implementation."""
