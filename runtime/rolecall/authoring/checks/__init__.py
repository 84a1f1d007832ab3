"""`rolecall validate`: a project's files, checked against each other."""
