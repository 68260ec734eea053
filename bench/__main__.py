"""python -m bench [PART ...], with the parts that are named below. A missed target exits 1."""

import os
import subprocess
import sys
from importlib.metadata import version

from .listing import contexts, lists
from .records import status
from .steps import check, output, steps

parts = {each.__name__: each for each in (lists, contexts, steps, output, status, check)}
print(f"Python {sys.version.split()[0]}, client {version('kubernetes')}, {os.cpu_count()} cores")
print(subprocess.check_output(["etcd", "--version"], text=True).partition("\n")[0])
verdicts = [met for name in sys.argv[1:] or parts for met in parts[name]()]
sys.exit(not all(verdicts))
