"""The command's former place."""
