"""The events, the state that they add up to, and the types that every layer shares."""
