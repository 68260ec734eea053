"""The half that talks to a cluster, or reads what was saved from one."""
