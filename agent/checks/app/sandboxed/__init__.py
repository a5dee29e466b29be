"""Programs that are sent to a sandbox, and run on the project's Python. The host never imports them."""
