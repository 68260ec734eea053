"""The rollout step: change a workload, and wait for it."""
