import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The current folder, with a faulty shortfin export and a sound model in model/."""
    folder = tmp_path / "here"
    shutil.copytree(FIXTURES / "shortfin", folder)
    (folder / "model").mkdir()
    shutil.copy(FIXTURES / "stacks/dense.json", folder / "model/config.json")
    monkeypatch.chdir(folder)
    return folder
