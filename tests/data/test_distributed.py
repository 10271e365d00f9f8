import json
import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import Ridge

import priorlens
from priorlens import InputError
from support import simulate


@pytest.fixture(scope="module")
def table():
    """Levels and a spread that only some partitions have, and columns with large means."""
    x, y = simulate(24_000, 3, noise=5)
    row = np.arange(len(y))
    level = np.where(row > 23_000, "late", np.where(row < 500, "early", np.array(["a", "b"])[row % 2]))
    columns = {"far": x[:, 0] + 1e7, "near": x[:, 1], "steps": row // 8000, "same": 1.0, "level": level}
    return pd.DataFrame({**columns, "weight": row % 3, "y": y + 1e6 + 2 * (level == "late")})


def assert_same(distributed, local):
    assert (distributed.terms, distributed.left_out) == (local.terms, local.left_out)
    assert (distributed.alpha, distributed.sigma) == pytest.approx((local.alpha, local.sigma), rel=1e-8)
    columns = ["map", "mean", "sd", "lower", "upper"]
    ours, theirs = distributed.summary()[columns], local.summary()[columns]
    assert (ours - theirs).abs().div(theirs.abs().max(axis=1), axis=0).max(axis=None) < 1e-8


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.slow
class TestOnACluster:
    @pytest.mark.parametrize("keywords", [{}, {"prior": "ridge"}, {"alpha": "cv"}], ids=str)
    def test_results_equal_those_in_memory(self, client, table, keywords):
        frame = dd.from_pandas(table, npartitions=11)
        distributed = priorlens.fit(
            frame.drop(columns=["y", "weight"]), frame["y"], weights=frame["weight"], **keywords
        )
        assert_same(
            distributed,
            priorlens.fit(table.drop(columns=["y", "weight"]), table["y"], weights=table["weight"], **keywords),
        )

    def test_a_worker_may_die_mid_run(self, client, table, tmp_path):
        def fragile(part, visits=tmp_path):
            # The second visit to this partition is in the pass that builds the factors.
            if len(part) and part.index[0] == 12_000:
                count = len(list(visits.iterdir()))
                (visits / str(count)).touch()
                if count == 1:
                    os._exit(1)
            return part

        frame = dd.from_pandas(table, npartitions=6).map_partitions(fragile)
        assert_same(priorlens.fit(frame, "y"), priorlens.fit(table.drop(columns="y"), table["y"]))
        assert len(list(tmp_path.iterdir())) >= 3

    def test_a_missing_value_is_refused_by_name(self, client, table):
        with pytest.raises(InputError, match=r'"near" has a missing value .* row 20001'):
            priorlens.fit(
                dd.from_pandas(table.assign(near=table["near"].mask(table.index == 20_001)), npartitions=4), "y"
            )

    def test_the_command_reads_a_folder_as_it_reads_one_file(self, client, table, run):
        dirty = table.assign(id=np.arange(len(table)), near=table["near"].mask(table.index % 97 == 0))
        dirty.loc[5, "level"], dirty.loc[9000, "level"] = " Early", "n/a"
        dirty.to_parquet("one.parquet")
        dd.from_pandas(dirty, npartitions=5).to_parquet("parts")
        common = ["--target", "y", "--prior", "ridge"]
        assert run("fit", "parts", *common, "--out", "many", "--scheduler", client.scheduler.address)[0] == 0
        assert run("fit", "one.parquet", *common, "--out", "one")[0] == 0
        many, one = (json.loads(Path(name, "summary.json").read_text(encoding="utf-8")) for name in ("many", "one"))
        assert {**many["data"], "source": ""} == {**one["data"], "source": ""}
        assert_same(priorlens.load("many/ridge.nc"), priorlens.load("one/ridge.nc"))
        assert many["fits"]["ridge"]["held_out"]["posterior"] == pytest.approx(
            one["fits"]["ridge"]["held_out"]["posterior"]
        )

    def test_simulations_run_through_joblibs_dask_back_end(self, client):
        def study():
            return priorlens.bias_variance(
                Ridge(), lambda x: x[:, 0] ** 2, lambda rng, n: rng.normal(size=(n, 2)), repeats=16
            )

        with joblib.parallel_config(backend="dask", n_jobs=-1):
            on_cluster = study()
        np.testing.assert_allclose(on_cluster.predictions, study().predictions)


def test_a_bad_folder_is_refused(run, table):
    Path("parts").mkdir()
    assert "holds no Parquet files" in run("fit", "parts", "--target", "y")[2]
    table[:100].to_parquet("parts/a.parquet")
    Path("parts/b.parquet").write_bytes(b"PAR1 and no more")
    status, _, error = run("fit", "parts", "--target", "y")
    assert status == 2 and "one is damaged" in error


def test_partitions_that_hold_other_rows_are_refused():
    x, y = simulate(100, 2)
    frame, target = pd.DataFrame(x), pd.Series(y)
    shuffled = dd.from_pandas(target.sort_values(), npartitions=4, sort=False)
    with pytest.raises(InputError, match="partitioned like it"):
        priorlens.fit(dd.from_pandas(frame, npartitions=4), shuffled)


@pytest.mark.parametrize("shape", [(300, 4), (20, 30)])
def test_dask_and_sparse_arrays_give_the_fit_of_a_dense_one(shape):
    x, y = simulate(*shape)
    dense = priorlens.fit(x, y, "ridge", alpha=3)
    for other in (da.from_array(x, (7, 3)), scipy.sparse.csr_array(x)):
        np.testing.assert_allclose(priorlens.fit(other, y, "ridge", alpha=3).point.coef, dense.point.coef)
    with pytest.raises(InputError, match="over the limit"):
        priorlens.fit(scipy.sparse.eye_array(10**6, 1000), np.arange(10**6))
