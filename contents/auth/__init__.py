"""This folder turns settings into the credentials for one API server."""
