"""What a job folder needs beyond the backend: checkpoints, feeds and changes between runs."""
