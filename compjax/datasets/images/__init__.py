"""Labelled pictures and other numeric samples, read from the layouts that people have."""
