"""Copy a file into a node's container."""

import launch

launch.start("copier", __file__)
