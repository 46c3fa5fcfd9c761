"""Leaderboards: which runs may be ranked together, and which of their gaps are noise."""
