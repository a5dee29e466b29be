"""The running app: serving it, exploring it and replaying proofs."""
