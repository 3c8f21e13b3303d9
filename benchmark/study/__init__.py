"""From a config to a plan: grids, folds and run keys."""
