"""Show what has run and what has yet to run, for status, history and include_tasks."""
