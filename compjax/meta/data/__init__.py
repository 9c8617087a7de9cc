"""Reading the data that a meta config names, and fitting default settings to it."""
