"""``FRONTIER_PLAN``: follow a plan, audit it, and write the next one."""
