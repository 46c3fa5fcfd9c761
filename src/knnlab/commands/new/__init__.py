"""Makes a new project around a table."""
