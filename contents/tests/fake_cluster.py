"""A small API server on loopback. Its containers are a local sh in a folder."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import threading
from urllib.parse import parse_qs, urlsplit

from contents.exec.script import READY

from .pods import page

PATH = os.environ["PATH"]
ADDRESS = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?"
)
VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
KINDS = ["Pod", "Namespace", "Node", "Lease", "Event", "Deployment", "ReplicaSet", "StatefulSet"]
KINDS += ["DaemonSet", "ControllerRevision", "Rollout", "CronJob", "Job"]
KINDS = {f"{kind.lower()}s": kind for kind in KINDS}
GROUPS = {
    **dict.fromkeys(["deployments", "replicasets", "statefulsets"], "apps"),
    **dict.fromkeys(["daemonsets", "controllerrevisions"], "apps"),
    **dict.fromkeys(["cronjobs", "jobs"], "batch"),
    "rollouts": "argoproj.io",
    "leases": "coordination.k8s.io",
}


class FakeCluster:
    def __init__(self, serve, pods, folder):
        self.objects = {plural: [] for plural in KINDS}
        self.pods, self.folder = pods, folder
        folder.mkdir(exist_ok=True)
        # Each exec takes the next of the answers, or else really runs.
        self.answers, self.started, self.forbidden, self.logs = [], [], set(), {}
        # If set, the pods that a list from the cache gets.
        self.cached_pods, self.usual_log = None, b""
        # A container's PATH, and the programs that its runtime cannot find.
        self.path, self.missing = PATH, set()
        self.user = "system:serviceaccount:rundeck:rundeck"
        # If set, the RBAC rules that a review tells of. Otherwise they allow all but the forbidden.
        self.rules = None
        # With a webhook for an authorizer, the rules do not tell all that the account may do.
        self.has_a_webhook = False
        self.versions, self.writing = itertools.count(1), threading.Lock()
        self.server = serve(self.respond)
        self.url = self.server.url

    @property
    def pods(self):
        return self.objects["pods"]

    @pods.setter
    def pods(self, pods):
        self.objects["pods"] = pods

    @property
    def tokens(self):
        return {each.headers["Authorization"].split()[1] for each in self.server.requests}

    @property
    def writes(self):
        requests = self.server.requests
        return [a for a in requests if a.command in VERBS and "selfsubject" not in a.path]

    def add(self, plural, *items):
        self.objects[plural] += items
        return items

    def respond(self, request):
        url = urlsplit(request.path)
        namespace, plural, name, part = ADDRESS.fullmatch(url.path).groups()
        request.query, request.pod = parse_qs(url.query), name
        verb = VERBS.get(request.command, "get" if name else "list")
        if f"{verb} {plural}" + (f"/{part}" if part else "") in self.forbidden:
            return request.reply({"message": f'cannot {verb} resource "{plural}"'}, 403)
        if plural.startswith("selfsubject"):
            return request.reply(self.review(json.loads(request.body)), 201)
        if part == "exec":
            return (self.answers.pop(0) if self.answers else self.run_locally)(request)
        if part == "log":
            return request.reply(self.logs.get(name, self.usual_log))
        with self.writing:
            body, status = self.serve_objects(request, verb, plural, namespace, name)
        return request.reply(body, status)

    def review(self, body):
        spec = body.get("spec", {})
        if body["kind"] == "SelfSubjectRulesReview":
            status = {"incomplete": self.has_a_webhook, "resourceRules": self.granted_rules()}
        elif body["kind"] == "SelfSubjectAccessReview":
            asked = spec["resourceAttributes"]
            wanted = f"{asked['verb']} {asked['resource']}/{asked['subresource']}".rstrip("/")
            status = {"allowed": wanted not in self.forbidden}
        else:
            status = {"userInfo": {"username": self.user}}
        return body | {"status": status}

    def granted_rules(self):
        if self.rules is not None:
            return self.rules
        verbs = ["get", "list", "watch", *VERBS.values()]
        return [
            {
                "verbs": [verb for verb in verbs if f"{verb} {resource}" not in self.forbidden],
                "apiGroups": [GROUPS.get(resource, "")],
                "resources": [resource],
            }
            for resource in (*KINDS, "pods/exec", "pods/attach", "pods/log")
        ]

    def serve_objects(self, request, verb, plural, namespace, name):
        items = self.objects[plural]
        if plural == "pods" and self.cached_pods is not None and "resourceVersion" in request.query:
            items = self.cached_pods
        here = [each for each in items if namespace in (None, each["metadata"].get("namespace"))]
        if verb == "list":
            matching = [each for each in here if matches(each, request.query)]
            if plural == "leases":
                matching.sort(key=lambda each: [each["metadata"][k] for k in ("namespace", "name")])
            return page(matching, kind=f"{KINDS[plural]}List"), 200
        sent = json.loads(request.body or "{}")
        name = name or sent["metadata"]["name"]
        stored = next((each for each in here if each["metadata"]["name"] == name), None)
        if verb == "create":
            if stored:
                return {"message": "already exists"}, 409
            items.append(stored := {"metadata": {"uid": f"uid-{name}", "namespace": namespace}})
        if not stored:
            return {"message": f'{plural} "{name}" not found'}, 404
        version = sent.get("metadata", {}).get("resourceVersion")
        if version not in (None, stored["metadata"].get("resourceVersion")):
            return {"message": "the object has been modified"}, 409
        if verb == "delete":
            items.remove(stored)
        elif verb != "get":
            stored |= {"spec": {}} if verb == "update" else {}
            merge(stored, sent)
            stored["metadata"]["resourceVersion"] = str(next(self.versions))
        return {**stored, "kind": KINDS[plural]}, 201 if verb == "create" else 200

    def start(self, request):
        """Play a script up to the arrival of its input."""
        request.upgrade()
        request.send_frame(b"\x01")
        request.send_frame(b"\x01" + READY)
        self.note_start(request, next(request.input()))

    def note_start(self, request, first_input):
        if re.match(rb"(look|kill|clear)\b", first_input):
            return
        self.input = first_input.decode(errors="replace")
        self.started.append(f"{request.pod}/{request.query['container'][0]}")

    def run_locally(self, request):
        """As a runtime does: a session of its own, and a status once all output has ended."""
        request.upgrade()
        if (program := request.query["command"][0]) in self.missing:
            status = {"status": "Failure", "message": f'"{program}": executable file not found'}
            return request.send_frame(b"\x03" + json.dumps(status).encode())
        process = subprocess.Popen(
            request.query["command"],
            cwd=self.folder,
            env={"PATH": self.path, "HOME": str(self.folder), "HOSTNAME": request.pod},
            start_new_session=True,
            bufsize=0,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

        def feed():
            with contextlib.suppress(OSError, ValueError), process.stdin:
                for number, data in enumerate(request.input()):
                    if not number:
                        self.note_start(request, data)
                    process.stdin.write(data)

        def pass_on(pipe, stream):
            with contextlib.suppress(OSError):
                while data := pipe.read(65536):
                    request.send_frame(stream + data)

        threading.Thread(target=feed, daemon=True).start()
        errors = threading.Thread(target=pass_on, args=[process.stderr, b"\x02"], daemon=True)
        errors.start()
        pass_on(process.stdout, b"\x01")
        errors.join()
        code = process.wait()
        return request.send_exit(128 - code if code < 0 else code)


def matches(item, query):
    def field(path):
        section, key = path.split(".")
        return item[section].get(key)

    label = item["metadata"].get("labels", {}).get
    for selector, value_of in (("labelSelector", label), ("fieldSelector", field)):
        for term in re.findall(r"[^,(]+(?:\(.*?\))?", query.get(selector, [""])[0]):
            parts = re.fullmatch(r"(!?)([^ !=]+)(!=|=| in |)\(?(.*?)\)?", term)
            negation, key, operator, values = parts.groups()
            found = value_of(key) in values.split(",") if operator else value_of(key) is not None
            if found == (operator == "!=" or bool(negation)):
                return False
    return True


def merge(stored, patch):
    for key, value in patch.items():
        if isinstance(value, dict) and isinstance(stored.get(key), dict):
            merge(stored[key], value)
        elif value is None:
            stored.pop(key, None)
        else:
            stored[key] = value
