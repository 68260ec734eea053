"""From settings or a node to the credentials for one API server."""
