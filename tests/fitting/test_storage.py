import json

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import priorlens
from priorlens import InputError
from support import AWKWARD_NAMES, simulate


@pytest.fixture(scope="module")
def table():
    x, y = simulate(30, 40)
    frame = pd.DataFrame(x, columns=[*AWKWARD_NAMES, *(f"c{j}" for j in range(33))])
    return frame.assign(group=["가", "b/c", "None"] * 10), y


@pytest.fixture
def saved(table, tmp_path):
    return priorlens.fit(*table, "ridge", draws=100, seed=0).save(tmp_path / "fit.nc")


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_a_fit_reopens_with_the_same_summary_predictions_and_check(table, tmp_path, prior):
    fit = priorlens.fit(*table, prior, seed=0).verified()
    loaded = priorlens.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(table[0]), fit.predict(table[0]), check_exact=True)
    pd.testing.assert_series_equal(loaded.verify().pymc, fit.verify().pymc)
    assert repr(loaded) == repr(fit)
    assert priorlens.load(loaded.save(tmp_path / "fit.nc")).summary().equals(fit.summary())


def test_the_file_opens_in_arviz_and_holds_nothing_with_a_value_per_row(saved, table):
    tree = arviz.from_netcdf(saved)
    assert dict(tree.posterior.sizes) == {"chain": 4, "draw": 100, "term": 43}
    assert list(tree.children) == ["posterior"]
    tree.close()
    content = saved.read_bytes()
    for value in (table[1][0], table[0].iloc[0, 0]):
        assert np.float64(value).tobytes() not in content and repr(float(value)).encode() not in content
    with pytest.raises(InputError, match="holds none"):
        priorlens.load(saved).report(saved.with_name("report.html"))


def test_truncated_damaged_foreign_and_newer_files_are_refused(saved):
    content, other = saved.read_bytes(), saved.with_name("other.nc")
    middle = len(content) // 2
    for broken in (b"", b"a,b\n1,2\n", content[:middle], content[:middle] + bytes(64) + content[middle + 64 :]):
        other.write_bytes(broken)
        with pytest.raises(InputError, match="truncated or damaged"):
            priorlens.load(other)
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf(other, engine="h5netcdf")
    with pytest.raises(InputError, match="not a fit saved by priorlens"):
        priorlens.load(other)
    tree = xr.load_datatree(saved)
    tree.attrs["priorlens"] = json.dumps({"format_version": 99})
    tree.to_netcdf(other, engine="h5netcdf")
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        priorlens.load(other)


@pytest.mark.parametrize("keywords", [{"alpha": 0}, {"alpha": 2.0, "sigma": 1.0}, {"prior": "horseshoe"}], ids=str)
def test_the_record_is_valid_json_whatever_is_infinite_or_undefined(keywords, tmp_path):
    fit = priorlens.fit(*simulate(30, 3), **keywords).verified()
    path = fit.save(tmp_path / "fit.nc")
    json.loads(xr.load_datatree(path).attrs["priorlens"], parse_constant=pytest.fail)
    np.testing.assert_equal(vars(priorlens.load(path).point), vars(fit.point))
