"""A namespace's own PostgreSQL, with Alembic migrations that count their starts in it."""

import os
import shutil
import subprocess
from pathlib import Path

from .kube import eventually

PARTS = Path(__file__).with_name("shop")


class Database:
    """The programs and the database's socket reach the pods through hostPaths."""

    def __init__(self, namespace, folder):
        self.namespace, self.folder, self.tools = namespace, folder, os.environ["TOOLS"]
        folder.chmod(0o777)
        namespace.allow("one-off", "rollout", "run-once", "status")
        self.start_database()
        self.add_migrations()
        eventually(lambda: self.psql("select 1").returncode == 0)
        self.sql("create table starts (revision text)")

    def pod(self, version, command, **more):
        paths = {self.tools: self.tools, "/lib": "/lib", "/etc/passwd": "/etc/passwd"}
        paths["/shop"] = str(self.folder)
        variables = {
            "PATH": f"/bin:/shop/packages/bin:{self.tools}/bin",
            "PYTHONPATH": "/shop/packages",
            "DATABASE": "postgresql+pg8000://shop@/postgres?unix_sock=/shop/.s.PGSQL.5432",
        }
        return self.namespace.pod_spec(
            f"local/shop:{version}",
            volumes=[
                {"name": f"v{n}", "hostPath": {"path": p}} for n, p in enumerate(paths.values())
            ],
            volumeMounts=[{"name": f"v{n}", "mountPath": p} for n, p in enumerate(paths)],
            env=[{"name": name, "value": value} for name, value in variables.items()],
            command=["sh", "-c", command],
            workingDir="/shop",
            **more,
        )

    def start_database(self):
        serve = (
            "initdb -U shop -A trust -N -D /tmp/db && exec postgres -D /tmp/db -k /shop -h '' -F"
        )
        spec = self.pod(1, serve, securityContext={"runAsUser": 65534})
        self.namespace.apply(self.namespace.pod("database") | {"spec": spec})

    def add_migrations(self):
        pip = [
            f"{self.tools}/bin/python3.10",
            "-m",
            "pip",
            "install",
            "-q",
            "--no-compile",
            "alembic",
            "pg8000",
        ]
        subprocess.run([*pip, "--target", self.folder / "packages"], check=True)
        (self.folder / "alembic.ini").write_text("[alembic]\nscript_location = /shop\n")
        shutil.copy(PARTS / "migrations/env.py", self.folder)
        (self.folder / "versions").mkdir()
        for number in range(2, 8):
            names = {
                "revision": f"v{number}",
                "down_revision": f"v{number - 1}" if number > 2 else None,
            }
            text = (PARTS / "migrations/revision.py.in").read_text().format(**names)
            (self.folder / f"versions/v{number}.py").write_text(text)

    def psql(self, query):
        words = [
            f"{self.tools}/bin/psql",
            "-h",
            self.folder,
            "-U",
            "shop",
            "postgres",
            "-Atc",
            query,
        ]
        return subprocess.run(words, capture_output=True, text=True)

    def sql(self, query):
        done = self.psql(query)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    def starts(self, version):
        return len(self.sql(f"select 1 from starts where revision = 'v{version}'"))
