import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from sklearn.linear_model import LassoLars

import run_all


@pytest.mark.slow
@pytest.mark.parametrize("name", run_all.COURSE)
def test_each_experiment_holds_in_quick_mode(name, request, monkeypatch, tmp_path):
    if name == "real_wide_data":
        request.getfixturevalue("reference")
    if name == "example_report" and not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    monkeypatch.setattr("sys.argv", [name, "--quick", "--out", str(tmp_path)])
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(Path(run_all.__file__).with_name(f"{name}.py")))
    page = (tmp_path / name / "README.md").read_text(encoding="utf-8")
    assert stopped.value.code == 0, page
    figures = re.findall(r"\]\((\w+\.png)\)", page)
    assert figures and all((tmp_path / name / figure).exists() for figure in figures)
    run_all.write_index(tmp_path)
    assert f"({name}/README.md)" in (tmp_path / "README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_notebook_is_valid_and_its_cells_are_the_lesson():
    notebook = nbformat.read(Path(run_all.__file__).parents[1] / "reports/first_lesson/lesson.ipynb", as_version=4)
    nbformat.validate(notebook)
    script, names = Path(run_all.__file__).with_name("lesson.py").read_text(encoding="utf-8"), {}
    plt.switch_backend("agg")
    for cell in notebook.cells:
        if cell.cell_type == "code":
            assert cell.source in script
            exec(cell.source, names)
    plt.close("all")
    expected = LassoLars(alpha=54**2 / (3 * 442), fit_intercept=False).fit(names["X"], names["y"]).coef_
    assert names["lasso"] == pytest.approx(expected)


def test_a_failed_claim_is_marked_and_fails_the_script(monkeypatch, tmp_path):
    from page import Page

    monkeypatch.setattr("sys.argv", ["wrong", "--out", str(tmp_path)])
    page = Page("wrong.py", "A title\n\nA question?")
    page.claim(False, "Two is three.")
    with pytest.raises(SystemExit, match="1"):
        page.finish()
    assert "This claim failed.** Two is three." in (tmp_path / "wrong/README.md").read_text(encoding="utf-8")
