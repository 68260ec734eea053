"""Streams into a container, the shell scripts that run there, the executor and the copier."""
