"""A live review: a local page in which each decision is stored at once, and learned from."""
