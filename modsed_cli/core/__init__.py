"""Utilities that every other package uses: errors, logging, files, hashes and the registry."""
