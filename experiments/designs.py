"""Tables that tempt a linear model into a false finding or hide a true one, each with the findings that are right."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Design(NamedTuple):
    """`real` has each column that must be named, with the words that are right for it. `allowed` may be named."""

    x: pd.DataFrame
    y: np.ndarray
    real: dict[str, tuple[str, ...]]
    allowed: tuple[str, ...] = ()

    def verdict(self, drivers: dict[str, str]) -> tuple[bool, bool]:
        """Whether a finding is false, and whether a real effect is missed."""
        false = [
            name for name, word in drivers.items() if name not in self.allowed and word not in self.real.get(name, ())
        ]
        return bool(false), not self.real.keys() <= drivers.keys()


HIGHER, LOWER = ("higher",), ("lower",)


def normal(rng, rows, names):
    return pd.DataFrame(rng.standard_normal((rows, len(names))), columns=list(names))


def parabola_and_its_proxy(rng):
    x = normal(rng, 300, "zab")
    return Design(x.assign(x=x.z**2 + rng.standard_normal(300)), x.z**2 + rng.standard_normal(300), {"z": ("curved",)})


def _months(rng, shared):
    x = normal(rng, 96, "xa").assign(date=pd.date_range("2015-01-01", periods=96, freq="MS").strftime("%Y-%m-%d"))
    return Design(x.assign(x=x.x + shared), shared + x.a + rng.standard_normal(96), {"a": HIGHER}, ("date",))


def shared_trend(rng):
    return _months(rng, np.linspace(0, 5, 96))


def shared_season(rng):
    return _months(rng, 2 * np.sin(2 * np.pi * np.arange(96) / 12))


def shuffled_dated_walks(rng):
    x, order = normal(rng, 150, "xab").cumsum(), rng.permutation(150)
    y = x.x + rng.standard_normal(150).cumsum()
    x["date"] = pd.date_range("2020-01-06", periods=150, freq="W")
    return Design(x.iloc[order], y.to_numpy()[order], {"x": HIGHER}, ("date",))


def undated_walks(rng):
    return Design(normal(rng, 150, "abc").cumsum(), rng.standard_normal(150).cumsum(), {})


def panel_of_walks(rng):
    walks = rng.standard_normal((20, 20, 4)).cumsum(axis=0).reshape(400, 4)
    x = pd.DataFrame(walks[:, :3], columns=list("abc"))
    x = x.assign(firm=np.tile([f"firm {k}" for k in range(20)], 20), year=np.repeat(np.arange(2000, 2020), 20))
    return Design(x, walks[:, 3], {}, ("firm", "year"))


def slopes_about_zero(rng):
    subject, x = np.repeat(np.arange(30), 12), normal(rng, 360, "xa")
    y = rng.standard_normal(30)[subject] * x.x + rng.standard_normal(30)[subject] + rng.standard_normal(360)
    return Design(x.assign(subject=[f"s{each}" for each in subject]), y, {}, ("subject",))


def nearly_sorted_by_target(rng):
    x = normal(rng, 300, "abcd")
    y = (x.a - x.b + rng.standard_normal(300)).to_numpy()
    order = np.argsort(y + 0.3 * rng.standard_normal(300))
    return Design(x.iloc[order], y[order], {"a": HIGHER, "b": LOWER})


def no_event_in_one_arm(rng):
    x = normal(rng, 120, "ab").assign(treated=np.arange(120) % 2)
    return Design(x, rng.poisson(1.5, 120) * (1 - x.treated), {"treated": LOWER})


def rare_great_benefit(rng):
    x = normal(rng, 1000, "ab").assign(treated=np.arange(1000) % 2)
    y = x.treated * np.where(rng.random(1000) < 0.1, 20, -0.5) + rng.standard_normal(1000)
    return Design(x, y, {"treated": HIGHER})


def six_of_sixty(rng):
    x = normal(rng, 200, [f"x{k}" for k in range(60)])
    return Design(x, x.iloc[:, :6].sum(axis=1) / 2 + rng.standard_normal(200), dict.fromkeys(x.columns[:6], HIGHER))


def group_level_column(rng):
    school, x = np.repeat(np.arange(25), 16), normal(rng, 400, "a")
    x = x.assign(size=rng.standard_normal(25)[school], school=101 + school)
    return Design(x, rng.standard_normal(25)[school] + x.a / 2 + rng.standard_normal(400), {"a": HIGHER}, ("school",))


def noise_in_proportion(rng):
    x = normal(rng, 300, "ab").assign(x=rng.lognormal(size=300))
    return Design(x, x.a + x.x * rng.standard_normal(300), {"a": HIGHER})


def one_row_of_high_leverage(rng):
    x = normal(rng, 100, "xab")
    y = (x.a + rng.standard_normal(100)).to_numpy(copy=True)
    x.loc[0, "x"], y[0] = 15.0, 15.0
    return Design(x, y, {"a": HIGHER})


DESIGNS = {
    "y and x both follow z²": parabola_and_its_proxy,
    "a trend moves y and x": shared_trend,
    "a season moves y and x": shared_season,
    "dated random walks with a real effect, shuffled": shuffled_dated_walks,
    "undated random walks": undated_walks,
    "20 firms × 20 years of random walks": panel_of_walks,
    "slopes that vary by subject about zero": slopes_about_zero,
    "rows nearly sorted by the target": nearly_sorted_by_target,
    "counts with no event in one arm": no_event_in_one_arm,
    "a treatment that harms most and helps a few greatly": rare_great_benefit,
    "6 real columns of 60": six_of_sixty,
    "a column of the group, whose labels are numbers": group_level_column,
    "noise in proportion to x": noise_in_proportion,
    "one row of high leverage": one_row_of_high_leverage,
}
