"""Methods that learn from positive and unlabelled bags."""
