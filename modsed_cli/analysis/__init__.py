"""Analyses a trained run: its scores, its mistakes, its rate selectivity, and what to label next."""
