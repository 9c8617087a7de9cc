"""Presenting results, from what is stored alone."""
