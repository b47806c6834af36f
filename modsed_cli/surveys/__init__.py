"""Detection in many recordings or a stream, with its output files, clips of events, and summaries."""
