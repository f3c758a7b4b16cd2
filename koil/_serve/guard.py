"""Who may call: whoever has the token or, without one, programs on this machine."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Self
from urllib.parse import urlsplit

from koil._serve.messages import Refusal

TOKEN_VARIABLE = "KOIL_TOKEN"


class Guard:
    def __init__(self, host: str, token: bytes) -> None:
        self._host, self.token = host.lower(), token

    @classmethod
    def from_environment(cls, host: str) -> Self:
        return cls(host, os.fsencode(os.environ.get(TOKEN_VARIABLE, "").strip()))

    def check(self, headers: Mapping[bytes, bytes]) -> None:
        if self.token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            is_right = hmac.compare_digest(token.strip(), self.token)
            if not is_right or scheme.lower() != b"bearer":
                raise Refusal(401, "Send the header 'Authorization: Bearer TOKEN'.")
        # Any web page can make a browser post to this machine, with any Content-Type
        # that curl -d would send. But the browser then names the page's origin; and a
        # page whose own name has been pointed here gives itself away as the host.
        elif b"origin" in headers or not _is_local(headers.get(b"host"), self._host):
            raise Refusal(
                403,
                "Requests from web pages, or to a name other than localhost, need a "
                f"server that was started with {TOKEN_VARIABLE} set.",
            )


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=8)
def _is_local(header: bytes | None, own_name: str) -> bool:
    if header is None:  # HTTP/1.0, which no browser speaks
        return True
    try:
        name = urlsplit(f"//{header.decode()}").hostname or ""
    except ValueError:
        return False
    return name in ("localhost", own_name) or is_loopback(name)
