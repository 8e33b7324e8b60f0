"""Access control: the token, and the Host and Origin checks that protect a server without one."""

import base64
import ipaddress
import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from oilcast.errors import OilcastError
from oilcast.serving.errors import build_error_response

TOKEN_VARIABLE = "OILCAST_TOKEN"
MIN_TOKEN_LENGTH = 16
PUBLIC_PATHS = ("/health", "/ping")  # for load balancers; without the token they give only the status


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def validate_token(token: str | None, host: str) -> None:
    """Raise unless a server with this token may listen on `host`."""
    advice = "Generate one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
    if token is None and not is_loopback(host):
        raise OilcastError(
            f"host={host!r} is not a loopback address, so {TOKEN_VARIABLE} must hold a token. {advice}"
        )
    if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
        raise OilcastError(
            f"{TOKEN_VARIABLE} must have at least {MIN_TOKEN_LENGTH} ASCII characters and no spaces. {advice}"
        )


@dataclass(frozen=True, repr=False)
class AccessMiddleware:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._check_request(scope) if scope["type"] == "http" else None
        await (rejection or self.app)(scope, receive, send)

    def _check_request(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        # Without a token, a web page could reach the server by DNS rebinding.
        if self.token is None and not is_loopback(re.sub(r":\d*$", "", host)):
            return build_error_response(
                403, f"Host {host!r} is not a loopback name. Set {TOKEN_VARIABLE} to serve other names."
            )
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return build_error_response(
                403, f"Origin {origin!r} differs from Host {host!r}; cross-origin requests are not allowed."
            )
        # A browser sends no Origin with another site's GET, which could start work. Links are allowed.
        is_link = (scope["method"], headers.get("sec-fetch-dest")) == ("GET", "document")
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link:
            return build_error_response(403, "Requests from other sites are not allowed.")
        scope["auth"] = self.token is None or secrets.compare_digest(
            _extract_token(headers.get("authorization", "")), self.token.encode()
        )
        if scope["auth"] or scope["path"] in PUBLIC_PATHS:
            return None
        return build_error_response(
            401,
            "The token is missing or wrong. Send `Authorization: Bearer TOKEN`, or use it as the password.",
            {"WWW-Authenticate": 'Basic realm="oilcast", Bearer realm="oilcast"'},
        )


def _extract_token(authorization: str) -> bytes:
    """The bearer token, or the password of Basic authentication, for which browsers prompt."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""
