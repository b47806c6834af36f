"""Metrics of sound event detection, and the matching of events that they rest on."""
