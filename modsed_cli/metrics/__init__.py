"""Metrics of sound event detection. Every module here may register some."""
