"""What each request has bought: which items are new, and the yield of each URL pattern."""
