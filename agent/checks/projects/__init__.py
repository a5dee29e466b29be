"""A project's own checks, from its install to its tests."""
