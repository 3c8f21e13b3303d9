"""Telling whether what a class promises about one of its methods still holds in a subclass."""


def overridden_after(cls: type, name: str, promise: str) -> bool:
    """Whether `cls` gets the attribute `name` from a class that comes before the one that gives `promise`."""
    first = next(base for base in cls.__mro__ if name in vars(base) or promise in vars(base))
    return promise not in vars(first)
