"""Readers and writers of files that hold bags."""
