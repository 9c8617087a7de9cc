"""Text, tables, figures and pages, from stored results alone."""
