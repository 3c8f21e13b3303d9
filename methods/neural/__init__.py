"""The parts that neural methods share: front ends, heads, loss terms and one training loop."""
