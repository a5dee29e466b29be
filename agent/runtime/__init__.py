"""A run's sandbox in use: restarts, jobs, previews, approvals and the browser."""
