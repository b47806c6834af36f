"""Log-mels, the feature store, splits, duplicates and clips."""
