"""What the workflow steps share: reading their node, signing in, picking a pod, and waiting."""
