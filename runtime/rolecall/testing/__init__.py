"""A real control plane on loopback, for an operator's own tests."""
