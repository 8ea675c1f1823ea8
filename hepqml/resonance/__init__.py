"""A search for a resonance in data alone."""
