"""Ways to start a project: from a manifest, from labelled recordings, or from isolated sounds."""
