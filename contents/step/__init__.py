"""What the workflow steps share: their node, their pod, signing in, and waiting."""
