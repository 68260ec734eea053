"""The Lease that is a task's history and its lock. Start with lifecycle.py."""
