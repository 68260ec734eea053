"""What pods, controllers and images say about a workload. Nothing here sends a request."""
