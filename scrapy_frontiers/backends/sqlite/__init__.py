"""A backend in one SQLite file, which survives the death of the process."""
