"""What makes a large trace quick to read must not change what is read."""

import os

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ns_envs.traces import cells, load_trace, loading, recent, times

DAYS = [
    "2024-01-31",
    "2024-02-01",
    "31/1/2024",
    "1.2.24",
    "20240131",
    "2024013109",
    "Jan 31, 2024",
    "9:30",
    "",
]
CLOCKS = ["09:30", "9:30:15.25", "1:05 PM", "0930", "09", "24:00", "25:00", "09:30Z", "09:30:00.0"]
CLOCKS += ["09:30+01:00", "09:30 UTC", "09:30 EST", " 09:30", "no day", "1T10", ""]
STAMPS = st.tuples(*map(st.sampled_from, [DAYS, [" ", "T", ""], CLOCKS])).map("".join).map(str.strip)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(["2024-01-01 00:00", "2024-01-01T00:00", "Jan 1"]), st.lists(STAMPS, max_size=20))
def test_a_column_of_times_is_split_as_each_would_be(first, others):
    texts = [first, *others]
    np.testing.assert_equal(times._split_all(texts).tolist(), list(map(times._split, texts)))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["", "a", " a", "b"])),
    st.lists(st.sampled_from(["a", None, np.nan]), max_size=2),
)
def test_a_sorted_column_keeps_each_row_s_text(head, tail):
    written = [*sorted(head), *tail]
    column = cells.Column(pd.Series(written, dtype=object))
    assert [column.texts[code] for code in column.codes] == [
        x.strip() if isinstance(x, str) else "" for x in written
    ]
    assert len(column.texts) == len({x if isinstance(x, str) else None for x in written})


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%m/%d/%Y %I:%M:%S %p"])
def test_a_log_is_summed_as_pandas_sums_it(tmp_path, spelling):
    rng, n = np.random.default_rng(0), 2000
    at = pd.Timestamp("2024-02-20") + pd.to_timedelta(rng.integers(20 * 86_400_000, size=n), "ms")
    log = pd.DataFrame({"at": at, "store": rng.integers(3, size=n), "paid": rng.random(n)})
    log.to_csv(path := tmp_path / "log.csv", date_format=spelling)
    expected = log[log["store"] == 1].resample("1h", on="at")["paid"].sum()
    np.testing.assert_allclose(load_trace(path, "paid", "at", period="1h", where={"store": 1}), expected)


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that have been parsed."""
    names, read_csv = [], loading.read_csv
    monkeypatch.setattr(recent, "readings", {})
    monkeypatch.setattr(loading, "read_csv", lambda f, *rest: names.append(f.path.name) or read_csv(f, *rest))
    return names


def test_a_file_is_parsed_once_for_all_seeds(tmp_path, parsed, caplog):
    (path := tmp_path / "a.csv").write_text("y\n1\n2\n")
    for seed in range(3):
        gym.make("ns_envs/Queue-Trace-v0", trace=path, drift_seed=seed, horizon=10)
    assert parsed == ["a.csv"]
    assert caplog.text.count("2 of 2 rows") == 3


def test_no_reading_is_stale(tmp_path, parsed):
    (path := tmp_path / "a.csv").write_text("shop,y\n7,1\n007,2\n")
    load_trace(path, "y")[:] = 9
    assert load_trace(path, "y").tolist() == [1, 2]
    assert load_trace(path, "y", where={"shop": "7"}).tolist() == [1]
    assert load_trace(path, "y", where={"shop": 7}).tolist() == [1, 2]
    assert load_trace(path, "y", where={"shop": {"007": 0}.keys()}).tolist() == [2]  # cannot be pickled
    before = path.stat()
    path.write_text("shop,y\n7,3\n007,4\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_trace(path, "y").tolist() == [3, 4]


def test_the_least_recently_used_reading_makes_room(tmp_path, parsed, monkeypatch):
    monkeypatch.setattr(recent, "MOST_BYTES", 2 * 16)
    for name in "abacab":
        (tmp_path / name).write_text("y\n1\n2\n")
        load_trace(tmp_path / name)
    assert parsed == list("abcb")
