"""Compares the work with the project as it was: old failures, and removed or weakened checks."""
