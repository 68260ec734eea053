"""Print a container's log."""

import launch

launch.start("logs", __file__)
