"""Requests over HTTP. Each is a safetensors file of its arrays, with its JSON in the metadata."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Array = NDArray[Any]


class Error(Exception):
    """What yatbox refused or failed at, in its own words. The status is HTTP's, or None if no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def encode(fields: Mapping[str, object]) -> bytes:
    """Return a request's body. A field that is None is left out, and an array that is used twice is sent once."""
    arrays: dict[str, Array] = {}
    sent: dict[int, object] = {}  # Holding each array keeps its id from being used again.

    def as_json(value: object) -> object:
        if isinstance(value, range):
            return list(value)
        name = str(id(value))
        if id(value) not in sent:
            array = np.asarray(value)
            if array.dtype.kind in "iu" or (array.dtype.kind in "bf" and array.ndim == 0):
                return array.tolist()
            if array.dtype.kind != "f":
                raise TypeError(f"a {type(value).__name__} of {array.dtype} can't be sent; give floats or integers")
            arrays[name] = np.ascontiguousarray(array, dtype=np.float32)
            sent[id(value)] = value
        return {"array": name}

    given = {name: value for name, value in fields.items() if value is not None}
    try:
        request = json.dumps(given, default=as_json, allow_nan=False, separators=(",", ":"))
    except ValueError as error:
        raise ValueError(f"the request can't be sent; is a number a NaN or an infinity? ({error})") from None
    return safetensors.numpy.save(arrays, {"request": request})


class Connection:
    """The address of a server, and its token."""

    def __init__(self, link: str) -> None:
        self.link = link
        self._address = urlsplit(link)
        tokens = parse_qs(self._address.query).get("token")
        if self._address.scheme not in ("http", "https") or not tokens:
            raise ValueError("give the whole link that yatbox serve printed, as in http://127.0.0.1:8642/?token=TOKEN")
        self._token = tokens[0]

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """Return the answer's body. An interruption closes the socket, which stops the server's work."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/x-safetensors"}
        connect = HTTPSConnection if self._address.scheme == "https" else HTTPConnection
        try:
            with closing(connect(self._address.netloc)) as http:
                http.connect()
                with suppress(ConnectionError):  # A server that stops reading has its reason in the answer.
                    http.request(method, self._address.path.rstrip("/") + path, body, headers)
                response = http.getresponse()
                content = response.read()
        except (OSError, HTTPException) as error:
            raise Error(f"the server at {self._address.netloc} does not answer; has it stopped? ({error})") from None
        if response.status == 200:
            return content
        try:
            message = json.loads(content)["error"]
        except (ValueError, KeyError, TypeError):
            message = f"{response.status} {response.reason}; is {self._address.netloc} a yatbox server?"
        raise Error(message, response.status)

    def ask(self, verb: str, fields: Mapping[str, object], file: str | None = None) -> bytes:
        query = "?" + urlencode({"file": file}) if file else ""
        return self.send("POST", f"/api/{verb}{query}", encode(fields))
