"""Plumbing that every other package uses: errors, logging, files and hashes."""
