"""Tools that run a project against a cluster: dev, plan, describe and the RBAC recorder."""
