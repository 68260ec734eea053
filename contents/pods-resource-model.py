"""Print a cluster's pods as Rundeck nodes."""

import launch

launch.source()
