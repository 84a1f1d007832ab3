"""New projects and new kinds."""
