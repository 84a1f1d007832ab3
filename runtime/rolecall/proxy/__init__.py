"""The way that roles reach the API server."""
