"""A search that learns from each decision: rank, read the top, record, and rank again."""
