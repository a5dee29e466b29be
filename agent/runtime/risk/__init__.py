"""What the user should hear of first: risky commands, and files that would run on the host."""
