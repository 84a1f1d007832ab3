"""Reconciling: from a change in the cluster to a run, and from its outcome to status."""
