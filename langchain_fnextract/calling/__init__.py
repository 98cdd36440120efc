"""`Caller`, which validates and runs the calls that a model writes, with its run state and steps."""

from .caller import Caller

__all__ = ["Caller"]
