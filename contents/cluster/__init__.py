"""What is read from a cluster or written to it, with one file for each resource."""
