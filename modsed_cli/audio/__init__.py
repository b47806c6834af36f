"""Audio files and arrays as streams of mono blocks at any rate. A recording is read whole, or it is an error."""
