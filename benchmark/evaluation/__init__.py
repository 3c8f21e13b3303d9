"""Metrics, significance tests and standings."""
