"""Admit, lease and finish requests. It knows no engine and no particular backend."""
