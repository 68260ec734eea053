"""The record: a Lease that is both a task's history and its lock. Start with lifecycle.py."""
