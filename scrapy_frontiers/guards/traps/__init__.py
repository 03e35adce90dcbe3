"""The parts of the spider trap guard."""
