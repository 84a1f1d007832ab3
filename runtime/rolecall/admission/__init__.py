"""Admission webhooks that are answered by roles."""
