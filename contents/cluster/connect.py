"""Sign in, and get an API to talk to."""

from functools import partial

from ..api.client import Api
from ..api.connection import Connection
from ..auth.sign_in import sign_in
from ..deadline import Deadline
from ..listed_by import SignInMethod
from ..packages import check_versions


def connect(method: SignInMethod, token: str, deadline: Deadline) -> Api:
    check_versions()
    return Api(Connection(partial(sign_in, method, token), deadline), deadline)
