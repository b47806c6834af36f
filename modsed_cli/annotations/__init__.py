"""Label files: reading, matching to recordings, writing."""
