"""What modsed keeps on disk: checkpoints, folders of runs, and records of its outputs."""
