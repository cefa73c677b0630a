import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ns_bench
from ns_bench.__main__ import main
from ns_bench.execution.jobs import Record
from ns_bench.results import manifest, store

RELEASED = Path(__file__).parents[1] / "release" / "results"


def record(i):
    return Record(
        {"any name/at all": np.random.default_rng(i).random(100)}, {"seconds": i}, f'{{"seed": {i}}}'
    )


def assert_right(records):
    for key, found in records.items():
        expected = record(int(key))
        np.testing.assert_equal(found.curves, expected.curves)
        assert (found.facts, found.settings) == (expected.facts, expected.settings)


def test_records_survive_packing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PACK_SIZE", 4)
    kept = store.Store(tmp_path)
    for i in range(10):
        kept.add(str(i), record(i))
    assert len(list(tmp_path.iterdir())) == 4
    assert set(pd.read_parquet(tmp_path)["format"]) == {2}
    assert len(records := store.Store(tmp_path).records) == 10
    assert_right(records)


@pytest.mark.parametrize("runs", [1, 6])
def test_damage_anywhere_is_named_and_never_read_as_a_number(tmp_path, runs):
    kept = store.Store(tmp_path)
    for i in range(runs):
        kept.add(str(i), record(i))
    kept.pack()
    (path,) = tmp_path.iterdir()
    whole, saved = path.read_bytes(), []
    for start in range(0, len(whole), 37):
        for length in (3, 512):
            path.write_bytes((whole[:start] + bytes(length) + whole[start + length :])[: len(whole)])
            found = store.Store(tmp_path)
            found.pack()
            assert_right(found.records)
            assert len(found.records) == runs or found.damaged == [path]
            assert list(tmp_path.iterdir()) == [path]
            saved.append(len(found.records))
    assert runs - 1 in saved  # The others in its pack need not be run again.


def test_a_damaged_run_is_missing_until_it_is_run_again(home, capsys):
    command = ["run", "--envs", "Queue-Drift", "--agents", "random", "--horizon", "999", "--seeds", "2"]
    assert main([*command, "--workers", "1", "--no-report"]) == 0
    before, (path,) = ns_bench.curves(), Path("results/store").iterdir()
    content = bytearray(path.read_bytes())
    content[5000:5512] = bytes(512)
    path.write_bytes(content)
    with pytest.warns(UserWarning, match=path.name):
        assert "missing" in set(ns_bench.load()["status"])
    assert main([*command, "--workers", "1"]) == 0
    assert path.name in capsys.readouterr().err and path.name in Path("results/report.html").read_text()
    pd.testing.assert_frame_equal(ns_bench.curves(), before)
    assert path.read_bytes() == content


def test_a_released_folder_opens_whole(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "results")
    runs, curves = ns_bench.load(folder), ns_bench.curves(folder, "regret")
    assert 'id="sweeps"' in ns_bench.report(folder).read_text()
    for name in ("runs.csv", "summary.csv", "leaderboard.csv"):
        then = pd.read_csv(RELEASED / name)
        if name == "leaderboard.csv":  # 0.1.0 also timed the bridge, which the leaderboard does not score
            scored = pd.read_csv(RELEASED / "runs.csv").query("env != 'ns_envs/Bridge-v0'")
            then["seconds"] = then["agent"].map(scored.groupby("agent")["seconds"].median())
        pd.testing.assert_frame_equal(pd.read_csv(folder / name)[then.columns], then)
    assert list(curves["value"][curves["step"] == 200]) == list(runs["regret"].dropna())


def test_adding_to_a_released_folder_loses_nothing(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "results")
    before = ns_bench.load(folder)
    envs = {"id": "Queue-Piecewise", "sweep": {"switches": [1, 3]}}
    ns_bench.run(envs=envs, agents="random", horizon=200, seeds=2, out=folder, workers=1, report=False)
    after = ns_bench.load(folder)
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert list(after["random_regret"][-4:]) == pytest.approx(list(before["random_regret"][[0, 1, 4, 5]]))
    for path in (*RELEASED.glob("store/*"), *RELEASED.glob("failures/*")):
        assert (folder / path.relative_to(RELEASED)).read_bytes() == path.read_bytes()
    assert (folder / "experiment-format-1.json").read_bytes() == (RELEASED / "experiment.json").read_bytes()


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
    task = {"label": env[0], "meaning": env, "group": None}
    return manifest.Pair(task, agent, {i: (env + str(agent), env) for i in seeds}, [command])


def merge(old, new):
    meanings = {p.env["label"]: p.env["meaning"] for p in new}
    return manifest.merge(old, new, lambda label, seed: meanings[label], lambda key, reader: False)


def test_parts_of_an_experiment_add_up():
    old = [pair(seeds=[0, 1], command="first"), pair(agent="b")]
    merged, left_out = merge(old, [pair(seeds=[2], command="second"), pair(env="f")])
    assert [(p.labels, list(p.keys)) for p in merged] == [
        (("e", "a"), [0, 1, 2]),
        (("e", "b"), [0]),
        (("f", "a"), [0]),
    ]
    assert (merged[0].commands, left_out) == (["first", "second"], 0)


def test_a_label_never_mixes_two_meanings():
    old = [pair(seeds=[0, 1]), pair(env="f"), pair(agent="b")]
    assert merge(old, [pair(agent="a2")]) == ([pair(agent="a2"), pair(agent="b")], 3)
    assert merge(old, [pair(env="e2")]) == ([pair(env="e2"), pair(env="f")], 3)
    assert merge(old, [pair(env="e2", seeds=[7])]) == ([pair(env="e2", seeds=[7]), pair(env="f")], 3)


def test_agents_tuned_for_each_task_share_a_label():
    old, new = pair(per_task=True), pair(env="f", agent="a2", per_task=True)
    assert merge([old], [new]) == ([old, new], 0)
