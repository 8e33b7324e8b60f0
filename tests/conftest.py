import os
import shutil
import sysconfig

import pytest
from hypothesis import settings

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")  # test files already run side by side
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def isolated_environment(tmp_path_factory):
    """The checkout is itself a workspace, and the user may have a team's server set. Tests touch neither."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("outside"))
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    """The directory that holds markets/, formats/ and formats-expected.csv."""
    directory = os.environ.get("OILCAST_TEST_DATA")
    if not directory:
        pytest.skip("set OILCAST_TEST_DATA to a directory of real market data")
    return (pytestconfig.invocation_params.dir / directory).resolve()


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory):
    """A workspace whose champion is garch."""
    from workspaces import make_workspace, run_stages

    directory = make_workspace(tmp_path_factory.mktemp("trained"))
    run_stages(directory)
    return directory


@pytest.fixture
def workspace_root(trained_workspace, tmp_path, monkeypatch):
    """A writable copy with a space and an accent in its path, set as the working directory."""
    directory = shutil.copytree(trained_workspace, tmp_path / "pétrole brut", symlinks=True)
    monkeypatch.chdir(directory)
    return directory
