"""Reads label files, pairs them with recordings, and writes them."""
