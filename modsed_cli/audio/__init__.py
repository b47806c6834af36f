"""Reads audio files and arrays as mono blocks at any rate. A recording that cannot be read whole is an error."""
