import json
import os
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

# For the test workers, which fill the cores already: an idle BLAS thread would spin on a neighbour's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def diabetes():
    from sklearn.datasets import load_diabetes

    return load_diabetes(scaled=False, return_X_y=True, as_frame=True)


@pytest.fixture(scope="session")
def standardised(diabetes):
    x, y = diabetes
    return (x - x.mean()) / x.std(ddof=0), y


class Reference:
    """Other people's data and published results, which are not part of the project."""

    TARGETS = (
        ("hitters", "mixed/hitters.csv", "Salary"),
        ("penguins", "mixed/penguins.csv", "body_mass_g"),
        ("gasoline", "wide/gasoline.csv", "octane"),
        ("riboflavin", "wide/riboflavin.csv", "log_riboflavin"),
    )

    def __init__(self, folder):
        self.folder = folder

    def csv(self, name):
        return pd.read_csv(self.folder / name)

    def json(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def xy(self, name):
        file, target = next(entry[1:] for entry in self.TARGETS if entry[0] == name)
        table = self.csv(file).dropna()
        return table.drop(columns=target), table[target]


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("PRIORLENS_REFERENCE_DATA")
    if not folder:
        pytest.skip("PRIORLENS_REFERENCE_DATA is not set")
    return Reference(Path(folder))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command in a scratch folder. Gives its exit status, output and error output."""
    from priorlens.background import SERIAL
    from priorlens.cli.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("priorlens.cli.app.worker_process", lambda: nullcontext(SERIAL))  # the cores are full

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["priorlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return command
