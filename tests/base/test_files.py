import errno

import pytest

from priorlens import InputError
from priorlens.base.writing import staged


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_leaves_earlier_files_whole(tmp_path, failure, raised):
    (tmp_path / "a").write_text("old")
    with pytest.raises(raised), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        raise failure
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_nothing_is_replaced_if_one_name_is_taken_by_a_folder(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="is a folder"), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        (scratch / "b").write_text("new")
    assert (tmp_path / "a").read_text() == "old"
