"""The run step, its two places, and the mark step."""
