"""Change a workload, and wait for its rollout."""

import launch

launch.start("rollout", __file__)
