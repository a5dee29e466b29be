"""Finds risky commands, so that the user can be asked before they run."""
