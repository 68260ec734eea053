"""Kubernetes pods as Rundeck nodes. Every module here is internal and may change."""

__version__ = "2.0.0"
