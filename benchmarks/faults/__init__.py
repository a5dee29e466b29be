"""Plants faults in small apps, and counts those that the checker catches."""
