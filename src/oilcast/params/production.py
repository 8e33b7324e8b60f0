"""The sections `monitor` and `registry`."""

from pydantic import PositiveInt

from oilcast.params.base import Name, Probability, Strict


class MonitorParams(Strict):
    window: PositiveInt = 60
    significance: Probability = 0.01
    stale: PositiveInt | None = None  # None: derived from the release schedule
    shadow: bool = True  # whether the challengers' forecasts are recorded too
    webhook: str | None = None


class RegistryParams(Strict):
    prefix: Name = "oilcast"
