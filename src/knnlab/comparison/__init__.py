"""Leaderboards: which runs may be ranked together, and which of their differences are noise."""
