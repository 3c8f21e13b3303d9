"""Carrying out a plan, on this machine or on Slurm, with MLflow as a mirror."""
