"""What a job folder needs beyond the store: checkpoints, feeds and changes between runs."""
