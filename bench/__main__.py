"""python -m bench [lists] [contexts] [steps] [status] [check]. It exits 1 if a target is missed."""

import os
import sys
from importlib.metadata import version

from .listing import contexts, lists
from .records import status
from .steps import check, steps

parts = {"lists": lists, "contexts": contexts, "steps": steps, "status": status, "check": check}
print(f"Python {sys.version.split()[0]}, client {version('kubernetes')}, {os.cpu_count()} cores")
verdicts = [met for name in sys.argv[1:] or parts for met in parts[name]()]
sys.exit(not all(verdicts))
