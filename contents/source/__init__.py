"""The node source: from pods to Rundeck nodes."""
