"""watches.yaml and the settings."""
