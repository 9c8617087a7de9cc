"""Splitting data into a training set and a test set, and measuring how far apart they are."""
