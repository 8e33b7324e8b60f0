import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML
from simulated import compound_returns, simulate_garch_returns
from workspaces import REPOSITORY, init_workspace, write_data

DAY_COUNT = 700  # from 2010-01-01 to 2012-09-06


@pytest.fixture(scope="session")
def series():
    """WTI repeats the carbon price's return one day later, and has one negative price."""
    names = ("wti", "brent", "ets", "gpr", "ai", "ev")
    returns = {name: simulate_garch_returns(DAY_COUNT, seed)[0] for seed, name in enumerate(names)}
    returns["wti"] = returns["wti"] + np.r_[0, returns["ets"][:-1]]
    prices = {name: compound_returns(values, name).round(4) for name, values in returns.items()}
    prices["wti"].iloc[100] = -5.0
    return prices


@pytest.fixture(scope="session")
def study_workspace(tmp_path_factory, series):
    directory = tmp_path_factory.mktemp("studies") / "workspace"
    init_workspace(directory)
    write_data(directory, series, None)
    shutil.copytree(REPOSITORY / "pipelines", directory / "pipelines")
    return directory


@pytest.fixture
def write_quick_protocol(study_workspace, monkeypatch):
    """Writes a study's shipped protocol with `quick: true`, the simulated dates and the given changes."""
    monkeypatch.chdir(study_workspace)

    def write_protocol(name, **changes):
        yaml, path = YAML(typ="safe"), f"pipelines/{name}/params.yaml"
        protocol = yaml.load(REPOSITORY / path) | {"quick": True, "end": "2012-09-06"}
        protocol |= {"start": "2010-01-01"} if "start" in protocol else {}
        for key, change in changes.items():
            protocol[key] = change(protocol[key]) if callable(change) else change
        yaml.dump(protocol, study_workspace / path)

    return write_protocol
