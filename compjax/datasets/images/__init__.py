"""Reads labelled images and other numeric samples from the usual file layouts."""
