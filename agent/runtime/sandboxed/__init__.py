"""Programs that are sent to a sandbox, and run on its own Python. The host never imports them."""
