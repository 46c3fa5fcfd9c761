"""Runs the stages, under DVC or in one process, and stores their outputs."""
