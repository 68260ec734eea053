"""HTTP with an API server. It knows nothing of pods, settings or exit codes."""
