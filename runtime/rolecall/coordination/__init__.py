"""Which replica serves which resources, decided through Leases."""
