"""The tester: a model that did not build the app tries it, and gives proofs of what it finds."""
