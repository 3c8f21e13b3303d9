"""`lubench speed`: training, prediction and data work, each timed beside a plain implementation."""
