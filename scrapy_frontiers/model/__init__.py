"""The plain data that the other parts exchange. It imports none of them."""
