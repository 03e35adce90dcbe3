"""The clock for waits within a process, which nobody can set back."""

import time

_ORIGIN = time.time() - time.monotonic()


def now() -> float:
    """Unix time as it would be if the system's clock had not been set since the start."""
    return _ORIGIN + time.monotonic()


def skew() -> float:
    """What to add to a time of this clock to get one of the system's, in which dates are given."""
    return time.time() - now()
