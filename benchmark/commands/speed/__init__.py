"""`lubench speed`: training, prediction and data work, timed beside a clone's plain baselines."""
