"""Presents stored results as terminal text, tables, figures and HTML pages. It runs no model."""
