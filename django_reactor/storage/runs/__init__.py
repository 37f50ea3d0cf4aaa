"""The row of a run: its creation, its reading and its deletion."""
