"""Streams into a container, and the shell scripts that run there."""
