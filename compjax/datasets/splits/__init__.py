"""Splits data into a training set and a test set, and measures how much the two differ."""
