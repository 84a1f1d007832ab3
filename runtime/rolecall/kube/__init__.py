"""The API client and informers, on plain JSON."""
