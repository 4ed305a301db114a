"""Scikit-learn transformers that turn photographs, documents and proteins into bags.

Pillow, Biopython, torch and transformers are imported only when an encoder needs them.
"""

from bagwise.encoders.base import Encoder
from bagwise.encoders.image_encoders import ImageEncoder, SBNEncoder
from bagwise.encoders.protein_encoders import ESMEncoder, TriadEncoder
from bagwise.encoders.splits import refit
from bagwise.encoders.text_encoders import TextEncoder, TfidfEncoder

__all__ = [
    "ESMEncoder",
    "Encoder",
    "ImageEncoder",
    "SBNEncoder",
    "TextEncoder",
    "TfidfEncoder",
    "TriadEncoder",
    "refit",
]
