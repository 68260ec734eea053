"""Copy a file from a container to the Rundeck server."""

import launch

launch.start("fetch", __file__)
