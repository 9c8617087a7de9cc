"""The tables and figures that a report has for transfer runs."""
