"""The tables and figures of the categorical task, after Zhang, Essl and Mower Provost (2016)."""
