"""The model file: one zip of ``model.json`` and ``.npy`` arrays, with no pickle."""

from bagwise.persistence.model_file import FORMAT_VERSION, load_model, save_model

__all__ = ["FORMAT_VERSION", "load_model", "save_model"]
