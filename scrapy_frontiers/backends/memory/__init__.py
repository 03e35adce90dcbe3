"""A backend that keeps the request objects themselves, for one run."""
