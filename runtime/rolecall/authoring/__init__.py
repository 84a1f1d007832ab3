"""Scaffolds, generators and checks that work on a project's files, with no cluster."""
