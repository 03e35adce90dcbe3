"""Tell whether a page has changed, and decide when to look at it again."""
