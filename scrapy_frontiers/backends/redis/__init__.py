"""A backend that many workers share. docs/formats.rst describes its keys."""
