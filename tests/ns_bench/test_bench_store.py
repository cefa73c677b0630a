import numpy as np
import pandas as pd
import pytest

from ns_bench.experiment.fingerprints import Code
from ns_bench.results import manifest, store


def test_rows_survive_packing_and_a_torn_file(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PACK_SIZE", 4)
    kept = store.Store(tmp_path)
    for i in range(10):
        kept.add({"key": f"k{i}", "earned": np.arange(i + 1) / 3})
    assert len(list(tmp_path.iterdir())) == 4
    assert set(pd.read_parquet(tmp_path)["format"]) == {store.FORMAT}
    (tmp_path / "run-k9.parquet").write_bytes(b"PAR1")
    again = store.Store(tmp_path)
    assert again.keys() == {f"k{i}" for i in range(9)}
    row = again.rows({"k5"})["k5"]
    assert row["earned"].tolist() == (np.arange(6) / 3).tolist()
    assert row["regret"] is None


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    store.write_atomically(tmp_path / "file", "old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        store.write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def pair(env="e", agent="a", seeds=(0,), command="", per_task=False):
    """A label is a name's first letter, so "a" and "a2" are two meanings of one label."""
    agent = {"label": agent[0], "digest": agent, "per_task": per_task}
    return manifest.Pair({"label": env[0], "digest": env}, agent, "", list(seeds), [command])


def test_parts_of_an_experiment_add_up():
    old = [pair(seeds=[0, 1], command="first"), pair(agent="b")]
    merged, left_out = manifest.merge(old, [pair(seeds=[2], command="second"), pair(env="f")])
    assert [(p.labels, p.seeds) for p in merged] == [
        (("e", "a"), [0, 1, 2]),
        (("e", "b"), [0]),
        (("f", "a"), [0]),
    ]
    assert (merged[0].commands, left_out) == (["first", "second"], 0)


def test_a_label_never_mixes_two_meanings():
    old = [pair(seeds=[0, 1]), pair(env="f"), pair(agent="b")]
    assert manifest.merge(old, [pair(agent="a2")]) == ([pair(agent="a2"), pair(agent="b")], 3)
    assert manifest.merge(old, [pair(env="e2")]) == ([pair(env="e2"), pair(env="f")], 3)


def test_agents_tuned_for_each_task_share_a_label():
    old, new = pair(per_task=True), pair(env="f", agent="a2", per_task=True)
    assert manifest.merge([old], [new]) == ([old, new], 0)


def test_a_fingerprint_follows_imports_and_ignores_comments(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    before = Code().module("mine")
    (home / "lab" / "constants.py").write_text('"""About."""\n\nACTION  =  0  # the first\n')
    (home / "unrelated.py").write_text("ACTION = 1\n")
    code = Code()
    assert code.module("mine") == before
    assert set(code.users) == {"mine", "lab.constants"}
    (home / "lab" / "constants.py").write_text("ACTION = 1\n")
    assert Code().module("mine") != before


def test_arrays_and_local_classes_are_told_apart():
    code, long = Code(), np.zeros(5000)
    changed = long.copy()
    changed[2500] = 1  # Its repr stays the same.
    assert code.plain(long) == code.plain(long.copy()) != code.plain(changed)

    def factory(action):
        class Agent:
            choice = action

        return Agent

    assert code.of(factory(0)) != code.of(factory(1))
