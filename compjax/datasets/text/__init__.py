"""Pairs of a command and its target: reading them from files, and turning them into arrays."""
