"""Built-in data that needs no network."""

from bagwise.datasets.digits import make_digit_bags

__all__ = ["make_digit_bags"]
