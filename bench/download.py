"""The floor: fetch the whole list as protobuf from URL with TOKEN and CA_FILE, and discard it."""

import ssl
import sys
from urllib.request import Request, urlopen

url, token, ca_file = sys.argv[1:]
headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.kubernetes.protobuf"}
request = Request(f"{url}/api/v1/pods", headers=headers)
with urlopen(request, context=ssl.create_default_context(cafile=ca_file)) as reply:
    while reply.read(1024**2):
        pass
