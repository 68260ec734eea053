"""The decisions of the steps, as pure functions of what was read from the cluster."""
