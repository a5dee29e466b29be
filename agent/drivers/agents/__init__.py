"""Other coding agents, at work in the sandbox."""
