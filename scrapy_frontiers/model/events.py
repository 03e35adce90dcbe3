"""Signals between the parts of this package. The public ones are in ``signals``."""

#: Sent, with ``backend``, so that the guards keep their state with the frontier's.
backend_opened = object()
