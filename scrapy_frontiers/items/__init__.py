"""See that each item reaches the pipelines and the feeds."""
