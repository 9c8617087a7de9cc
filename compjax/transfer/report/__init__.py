"""The tables, figures and pages of transfer runs."""
