"""Delivery of alarms to the URL in `monitor.webhook`."""

import json
import os

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.runtime.files import hash_values

TIMEOUT_SECONDS = 10
CACHE_KEY = "webhook"


def send_alarms(context: Context, checks: pd.DataFrame) -> None:
    """POST the monitor table's alarms as JSON, unless the same alarms were already delivered today.

    Errors never include the URL, which usually contains a secret.
    """
    if not (context.params.monitor.webhook and checks["alarm"].any()):
        return
    alarms = json.loads(checks[checks["alarm"]].to_json(orient="records"))
    alarm_ids = [[alarm[name] for name in ("market", "sampling", "horizon", "check")] for alarm in alarms]
    url = os.path.expandvars(context.params.monitor.webhook)
    delivery_key = hash_values(context.today, url, alarm_ids).encode()
    if context.cache.get(CACHE_KEY) == delivery_key:
        return
    import httpx

    name = context.require_workspace().root.name
    lines = [f"{alarm['market']} {alarm['check']}: {alarm['detail']}" for alarm in alarms]
    text = "\n".join([f"oilcast alarms in {name} on {context.today}:", *lines])
    payload = {"text": text, "workspace": name, "date": str(context.today), "alarms": alarms}
    try:
        response = httpx.post(url, json=payload, timeout=TIMEOUT_SECONDS)
    except httpx.InvalidURL, httpx.UnsupportedProtocol:
        raise OilcastError(
            "monitor.webhook is not an http or https URL. Check params.yaml, and that any environment "
            "variable in it is set."
        ) from None
    except httpx.HTTPError as error:
        raise OilcastError(f"The request to monitor.webhook failed with {type(error).__name__}.") from None
    if not response.is_success:
        raise OilcastError(f"monitor.webhook responded with HTTP status {response.status_code}.")
    context.cache.put(CACHE_KEY, delivery_key)
