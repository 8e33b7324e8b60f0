"""The record of the peers' settings that were tried, and the rule that picks among them."""

import json
from pathlib import Path

import pandas as pd

TRIED = Path(__file__).parent / "peers" / "tried.csv"
TOLERANCE = 0.003


def read_tried() -> pd.DataFrame:
    tried = pd.read_csv(TRIED)
    return tried.assign(settings=tried["settings"].map(json.loads))


def write_tried(tried: pd.DataFrame) -> None:
    rounded = tried.round({"seconds": 2, "crps": 5})
    rounded.assign(settings=tried["settings"].map(json.dumps)).to_csv(TRIED, index=False)


def is_within_tolerance(crps: float, best: float) -> bool:
    return crps <= best * (1 + TOLERANCE)


def select_setting(settings: pd.DataFrame, our_crps: float) -> pd.Series:
    """The fastest that comes close to the best CRPS of either side; the most accurate if none does."""
    qualified = settings[is_within_tolerance(settings["crps"], min(our_crps, settings["crps"].min()))]
    return settings.loc[settings["crps"].idxmin() if qualified.empty else qualified["seconds"].idxmin()]
