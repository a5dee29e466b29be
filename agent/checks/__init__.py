"""Hutch's own verdict on a checkpoint, reached in a sandbox in which the model has run nothing."""
