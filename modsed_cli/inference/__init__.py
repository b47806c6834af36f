"""Runs trained detectors on audio to get frame scores and events, and exports them to ONNX."""
