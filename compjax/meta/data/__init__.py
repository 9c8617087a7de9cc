"""Reads the data that a meta config names, and adjusts default settings to suit that data."""
