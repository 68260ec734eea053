"""Answer HTTP requests from a script, with no socket."""

import io
import json
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import urllib3

URL = "https://k8s.test:6443"
PODS = f"{URL}/api/v1/pods"


class CannedAnswers:
    def __init__(self):
        self.routes, self.history = [], []

    def get(self, url, answers=None, **answer):
        """Give the answers in turn, and the last for ever. A later route wins."""
        self.routes.insert(0, (urlsplit(url), list(answers or [answer])))

    def urlopen(self, _method, url, headers, **options):
        asked = urlsplit(url)
        self.history.append(SimpleNamespace(url=url, hostname=asked.hostname, headers=headers))
        answer = {"status_code": 404}
        for route, answers in self.routes:
            same_place = (route.netloc, route.path) == (asked.netloc, asked.path)
            if same_place and set(parse_qsl(route.query)) <= set(parse_qsl(asked.query)):
                answer = answers.pop(0) if len(answers) > 1 else answers[0]
                break
        if "exc" in answer:
            raise answer["exc"]
        text = json.dumps(answer["json"]) if "json" in answer else answer.get("text", "")
        return urllib3.HTTPResponse(
            io.BytesIO(answer.get("content") or text.encode()),
            answer.get("headers"),
            answer.get("status_code", 200),
            preload_content=False,
        )
