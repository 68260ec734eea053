"""Run a command once, on a workload's new code, and keep a record."""

import launch

launch.start("run", __file__)
