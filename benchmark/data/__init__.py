"""Recordings, ratings, audio and splits, and the contract of a corpus adapter."""
