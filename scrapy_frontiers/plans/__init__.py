"""A plan says which URLs of a site are worth fetching. This package makes and stores plans."""
