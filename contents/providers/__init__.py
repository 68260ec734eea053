"""The environment in; output, advice and an exit code out."""
