"""The Python API: one module for each command, with its options, its function and its result.

The command line imports all of them to build its help, so each imports heavy libraries only when it runs.
"""
