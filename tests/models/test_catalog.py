from workspaces import REPOSITORY

from oilcast.models.catalog import load_model_class
from oilcast.workspace.paths import Workspace


def test_each_workspace_gets_its_own_module_of_a_shared_name(tmp_path):
    source = (REPOSITORY / "docs" / "examples" / "reversal.py").read_text()
    for years in (3, 4):
        root = tmp_path / str(years)
        (root / ".dvc").mkdir(parents=True)
        for name in ("dvc.yaml", "params.yaml"):
            (root / name).write_text((REPOSITORY / name).read_text())
        (root / "shared_name.py").write_text(source.replace("years: int = 5", f"years: int = {years}"))
    for years in (3, 4, 3):
        Workspace.locate(tmp_path / str(years))
        assert load_model_class("shared_name.Reversal").Settings().years == years
