"""The tables and figures of transfer runs in a report."""
