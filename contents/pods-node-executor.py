"""Run a step's command in a node's container."""

import launch

launch.start("executor", __file__)
