"""Print the live workloads for a job option's drop-down."""

import launch

launch.start("options", __file__)
