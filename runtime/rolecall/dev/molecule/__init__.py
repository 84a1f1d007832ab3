"""The molecule driver: a scenario tests a role through the operator, with no Docker."""
