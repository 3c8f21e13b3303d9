"""`lubench speed`: training, prediction, data work and whole commands, beside a clone's baselines."""
