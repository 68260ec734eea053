"""The steps that only read: logs and fetch."""
