"""What the servers of this process share: addresses and certificates."""
