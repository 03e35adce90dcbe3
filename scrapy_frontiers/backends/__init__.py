"""Where a frontier is kept. Each backend has the same files: see ``frontier.backend``."""
