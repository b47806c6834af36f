"""Experiments: grids of settings, each trained and scored with several seeds."""
