"""The check command, which proves a set-up before a job depends on it, and changes nothing."""
