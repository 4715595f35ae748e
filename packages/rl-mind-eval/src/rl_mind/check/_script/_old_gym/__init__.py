"""`import gym` on top of Gymnasium, in the form of the API that the program was written for."""

from ._modules import install

__all__ = ["install"]
