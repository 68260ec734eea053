"""Measure the source and a step against their baselines: make bench."""
