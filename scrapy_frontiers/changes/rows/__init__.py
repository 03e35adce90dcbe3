"""A link's row: what its listing shows of the page that it leads to."""
