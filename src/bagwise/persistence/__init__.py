"""The model file. Loading parses it to a tree, migrates that, checks it, and builds objects."""

from bagwise.persistence.model_file import FORMAT_VERSION, load_model, replace_model, save_model

__all__ = ["FORMAT_VERSION", "load_model", "replace_model", "save_model"]
