"""The categorical task: which emotions the speaker reports, and which the listeners perceive."""
