"""Joining a config with its data and its kernels. Everything is checked here, before compiling."""
