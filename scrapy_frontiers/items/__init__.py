"""Keep the items in the job, and see that they reach the feeds and the pipelines."""
