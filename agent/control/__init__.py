"""Holds a run to its limits, asks the user, and decides when the work is checked and done."""
