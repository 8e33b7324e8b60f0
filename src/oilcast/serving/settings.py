"""The options of a server."""

from dataclasses import dataclass, field

from oilcast.params.base import Sampling


@dataclass(frozen=True)
class ServerSettings:
    # The default champion of /invocations. None selects the first: WTI, at its finest sampling.
    market: str | None = None
    sampling: Sampling | None = None
    token: str | None = field(default=None, repr=False)
