"""What has run and what has yet to: status, history, and a node's task attributes."""
