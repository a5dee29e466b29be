"""Five roles that take turns in one sandbox, each through the one loop."""
