"""Many workers on one job in Redis."""
