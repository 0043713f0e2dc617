import os
import tempfile
from contextlib import closing

import pytest

from tooltrace_pytest.host.scratch import Scratch, is_in_use, remove_tree


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_new_scratch_clears_only_an_abandoned_one(tmp_path):
    abandoned, being_made = tmp_path / "tooltrace-scratch-old", tmp_path / "tooltrace-scratch-new"
    with closing(Scratch()) as living:
        being_made.mkdir()
        abandoned.mkdir()
        (abandoned / "in-use").touch()
        assert (is_in_use(living.path), is_in_use(abandoned)) == (True, False)
        Scratch().close()
        assert {each.name for each in tmp_path.iterdir()} == {living.path.name, being_made.name}
    assert not is_in_use(living.path)


def test_a_tree_goes_however_deep_and_locked_and_what_it_links_to_stays(tmp_path):
    tree, kept = tmp_path / "tree", tmp_path / "kept"
    (tree / "locked/inner").mkdir(parents=True)
    (kept / "inner").mkdir(parents=True)
    (tree / "link").symlink_to(kept)
    (tree / "locked").chmod(0)
    parent = os.open(tree, os.O_RDONLY)
    for _ in range(1100):  # Past both the recursion limit and the longest path.
        os.mkdir("deep", dir_fd=parent)
        child = os.open("deep", os.O_RDONLY, dir_fd=parent)
        os.close(parent)
        parent = child
    os.close(parent)
    remove_tree(tree)
    assert (tree.exists(), (kept / "inner").exists()) == (False, True)
