"""Tokens, as a credential helper and an OIDC issuer hand them out."""

import base64
import json


def prints_token(token, more=""):
    return f"""echo '{{"status": {{"token": "'{token}'"{more}}}}}'"""


def jwt(expires):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.c"
