"""Requests to an API server, and the pods and controllers that it returns."""
