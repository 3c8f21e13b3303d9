"""The parts that the categorical methods share: the inner search, the MTFL solver and the belief network."""
