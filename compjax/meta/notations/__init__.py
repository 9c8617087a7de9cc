"""Notations, which read a target into a view that follows its command, and write it back."""
