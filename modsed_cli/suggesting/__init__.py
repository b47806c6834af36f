"""What to label next: the stretches that would teach a run the most, and tracks of them to correct."""
