"""The operator process: wiring, and the order in which things start and stop."""
