"""How fast each host may be asked."""
