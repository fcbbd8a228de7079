"""Routines whose every search depends on the one before, so that they cannot be one batch from Python."""

from clouds._routines import climb, thin

__all__ = ["climb", "thin"]
