"""What a release saved opens in every later one, and says what it said then."""

import json
from pathlib import Path

import pytest

import priorlens
from released.write_fits import account, version_of

SAVED = sorted(Path(__file__).parent.glob("format_*/*.nc"))


def flattened(value, key=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for part, item in items for name, leaf in flattened(item, f"{key}/{part}").items()}
    return {key: value}


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # the sd of an infinite scale
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_fit_opens_and_gives_the_same_even_when_saved_again(path, tmp_path):
    then = flattened(json.loads(path.with_suffix(".json").read_text(encoding="utf-8")))
    then |= {key: pytest.approx(value, rel=1e-9, nan_ok=True) for key, value in then.items() if type(value) is float}
    fit = priorlens.load(path)
    for opened in (fit, priorlens.load(fit.save(tmp_path / "again.nc"))):
        assert flattened(account(opened, version_of(path.parent))) == then


def test_the_first_format_is_pinned_for_every_prior():
    priors = {priorlens.load(path).prior for path in SAVED if path.parent.name == "format_1"}
    assert priors == {"ridge", "lasso", "elastic-net", "horseshoe"}


def test_the_second_format_is_pinned_for_every_likelihood_and_structure():
    fits = [priorlens.load(path) for path in SAVED if path.parent.name == "format_2"]
    assert len({fit.likelihood for fit in fits}) == 6
    assert len({fit.prior for fit in fits}) == 5
    assert {(fit.group, fit.ordered) for fit in fits} == {(None, False), ("agent", False), (None, True)}
