"""From a resource and a role to an outcome: variables, API access, the engine, the log."""
