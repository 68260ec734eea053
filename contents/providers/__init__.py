"""One module for each script, between Rundeck and the two halves."""
