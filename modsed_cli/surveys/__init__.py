"""Many recordings at once: when they were made, clips of what was found in them, and counts."""
