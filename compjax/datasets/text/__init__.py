"""Reads pairs of a command and its target from files, and turns them into arrays."""
