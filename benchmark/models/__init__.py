"""The contract of a method, its predictions and distributions, and the registry."""
