"""Brings a run's changes into a folder or a branch of the user's. The changes are untrusted."""
