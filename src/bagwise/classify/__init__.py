"""Methods for when every class is known, and key-instance detectors."""
