"""Event logs and transactions: `period=`, `where=`, and the line that says what was read."""

import subprocess
import sys
import tomllib
from collections import Counter
from datetime import datetime, timedelta

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given, settings
from hypothesis import strategies as st

from ns_envs import load_trace

TILL = """receipt,store,kind,sold at,units,amount
1001,3,sale,2024-03-01 09:15,5,"$1,250.00"
1002,4,sale,2024-03-01 09:20,70,$700.00
1003,3,return,2024-03-01 17:40,-1,-$250.00
1004,3,sale,2024-03-04 23:59,200,$20.00
1005,5,void,2024-03-04 12:00,n/a,
"""


@pytest.fixture
def till(tmp_path):
    (tmp_path / "till.csv").write_text(TILL)
    return tmp_path / "till.csv"


def counts(times, period, **options):
    log = pd.DataFrame({"id": range(len(times)), "at": times})
    return load_trace(log, time="at", period=period, **options).tolist()


@pytest.mark.parametrize("day", ["", "2024-03-01 ", "31/01/2024 "])
def test_arrivals_are_counted(day):
    times = [day + clock for clock in ["08:10", "08:00", "08:55", "09:40", "11:15"]]
    assert counts(times, "1h") == [3, 1, 0, 1]
    assert counts(times, "2h") == counts(times, "120min") == [4, 1]
    assert counts(times, "1h", gaps="skip") == [3, 1, 1]
    with pytest.raises(ValueError, match="period="):
        load_trace(pd.DataFrame({"at": times, "n": 1}), "n", "at", repeats="sum")


NUMBER_OF = {
    "6h": lambda t: 4 * t.toordinal() + t.hour // 6,
    "1D": lambda t: t.toordinal(),
    "1W": lambda t: (t.toordinal() - t.weekday()) // 7,
    "1M": lambda t: 12 * t.year + t.month,
    "1Q": lambda t: 4 * t.year + (t.month - 1) // 3,
    "1Y": lambda t: t.year,
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 200 * 86_400), st.integers(0, 99)), min_size=2, max_size=20),
    st.sampled_from(list(NUMBER_OF)),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d %B %Y, %I:%M:%S %p", "%Y%m%d%H%M%S", "%Y/%m/%d %H:%M -0500"]),
)
def test_sums_match_the_calendar(rows, period, spelling):
    times = [datetime(2023, 11, 5) + timedelta(seconds=seconds) for seconds, _ in [(60, 0), *rows]]
    units = [0, *(units for _, units in rows)]
    sums = Counter()
    for time, amount in zip(times, units, strict=True):
        sums[NUMBER_OF[period](time)] += amount
    frame = pd.DataFrame({"at": [time.strftime(spelling) for time in times], "units": units})
    expected = [sums[number] for number in range(min(sums), max(sums) + 1)]
    assert load_trace(frame, "units", "at", period=period).tolist() == expected
    assert load_trace(pd.Series(units, times), time="index", period=period).tolist() == expected


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Adelaide"])
@pytest.mark.parametrize("spelling", [None, "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y"])
def test_hours_pass_evenly_and_days_are_local_when_clocks_change(zone, spelling):
    saturday = "2024-11-02" if "York" in zone else "2024-04-06"
    times = pd.date_range(saturday, periods=2 * 73, freq="30min", tz=zone)
    times = times.strftime(spelling) if spelling else times
    assert counts(times, "1h", date_format=spelling) == [2] * 73
    assert counts(times, "1D", date_format=spelling) == [48, 50, 48]


def test_hours_1_to_24_stay_in_their_day():
    frame = pd.DataFrame({"day": ["2024-01-01"] * 24 + ["2024-01-02"] * 24, "hour": [*range(1, 25)] * 2})
    assert load_trace(frame, time=["day", "hour"], period="1D").tolist() == [24, 24]


@pytest.mark.parametrize("others", [{}, {"kind": "call"}, {"id": [1, 2, 3]}])
def test_the_error_for_an_event_log_names_period(others):
    with pytest.raises(ValueError, match="period="):
        load_trace(pd.DataFrame({"at": ["08:00", "08:10", "08:55"], **others}), time="at")


def test_plain_numbers_take_a_number_as_period():
    assert counts([0.1, 0.3, 0.35, 0.7], 0.1) == [1, 0, 2, 0, 0, 0, 1]


def test_transactions_are_summed_and_a_day_with_none_is_zero(till):
    shop = {"time": "sold at", "period": "1D", "where": {"store": 3}}
    assert load_trace(till, "units", **shop).tolist() == [4, 0, 0, 200]
    assert load_trace(till, "amount", **shop).tolist() == [1000, 0, 0, 20]
    assert load_trace(till, **shop).tolist() == [2, 0, 0, 1]
    assert load_trace(till, "units", gaps="skip", **shop).tolist() == [4, 200]
    daily = pd.DataFrame({"day": [1, 1, 1, 2, 4, 4], "y": [0.3, -0.1, -0.2, 5, 1, 3]})
    assert load_trace(daily, "y", "day", repeats="sum").tolist() == [0, 5, 0, 4]
    with pytest.raises(ValueError, match="1 of 4 periods are missing"):
        load_trace(daily.abs(), "y", "day", period=1, repeats="mean")


@pytest.mark.parametrize(
    ("where", "units"),
    [
        ({"store": "3"}, 204),
        ({"Store": 3.0}, 204),
        ({"store": [3, "4"]}, 274),
        ({"store": 3, "kind": "Sale"}, 205),
        ({"kind": ("sale", "return")}, 274),
    ],
)
def test_where_keeps_the_same_rows_of_a_file_and_a_frame(till, where, units):
    frame = pd.read_csv(till).astype({"store": float})
    for trace in [till, frame, frame.set_index(["store", "kind"])]:
        assert load_trace(trace, "units", "sold at", period="1M", where=where).tolist() == [units]


def test_where_tells_codes_apart():
    frame = pd.DataFrame({"code": ["007", "7", "70", "1.10", "1.1", "100", "10"], "y": range(7)})
    for wanted, rows in [("007", [0]), ("7", [1]), (7, [0, 1]), ("1.1", [4]), (1.1, [3, 4]), (10, [6])]:
        assert load_trace(frame, where={"code": wanted}).tolist() == rows


def test_other_stores_settle_the_spelling():
    frame = pd.DataFrame({"store": [1, 1, 2], "day": ["02.01.2024", "01.01.2024", "13.01.2024"]})
    frame["y"] = ["1.200", "3", "2,5"]
    assert load_trace(frame, "y", "day", where={"store": 1}).tolist() == [3, 1200]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"store": 9}}, "9.*3, 4, 5"),
        ({"where": {"store": [3, 9]}}, "9.*3, 4, 5"),
        ({"where": {"store": []}}, "3, 4, 5"),
        ({"where": {"shop": 3}}, "no column 'shop'"),
        ({"where": {"store": 4, "kind": "return"}}, "no rows that fit"),
        ({"where": "store == 3"}, "where="),
        ({"period": "1h"}, "Row 4 .*sum is negative"),
        ({"period": "1m"}, "period='1m'"),
        ({"period": "0h"}, "period='0h'"),
        ({"period": 60}, "period=60"),
        ({"time": None}, "period= needs"),
        ({"time": "receipt"}, "plain numbers"),
    ],
)
def test_bad_options_are_named(till, options, message):
    with pytest.raises(ValueError, match=message):
        load_trace(till, "units", **{"time": "sold at", "period": "1D", "where": {"store": 3}} | options)


@pytest.mark.parametrize(
    ("times", "period", "message"),
    [
        (["2024-01-01", "2024-01-02"], "1h", "no row shows which"),
        (["2024-01", "2024-02"], "1W", "no row shows which"),
        (["2024 Q1", "2024 Q2"], "1M", "no row shows which"),
        (["2024-01-01", "2024-02-01", "2042-01-05"], "1D", "Row 2 .*mostly gaps"),
        (["2004-01-01 01:00", "2014-01-01 01:00", "2024-01-01 01:00"], "1s", "memory"),
    ],
)
def test_a_period_that_the_dates_cannot_fill_is_refused(times, period, message):
    with pytest.raises(ValueError, match=message):
        counts(times, period)


def test_a_task_says_what_it_read_and_survives_toml_and_json(till, caplog):
    options = tomllib.loads('column = "units"\ntime = "sold at"\nperiod = "1D"\nwhere = {store = [3]}')
    env = gym.make("ns_envs/Inventory-Trace-v0", trace=str(till), horizon=4, **options)
    note = "till.csv: 3 of 5 rows of 'units' used, 4 periods of 1D, 50% filled, 50% floored."
    assert [env.unwrapped.mdp.note] == caplog.messages == [note]
    again = gym.make(EnvSpec.from_json(env.spec.to_json())).unwrapped.mdp
    assert again.parameters([0, 1, 2, 3])["demand_rate"] == pytest.approx([0.1, 0.05, 0.05, 5])


def test_the_line_is_seen_by_default_and_only_a_read_imports_pandas():
    script = """import sys, gymnasium, ns_envs
gymnasium.make("ns_envs/Queue-Trace-v0")
assert "pandas" not in sys.modules
ns_envs.load_trace([1, 2])"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stderr == "list: 2 of 2 rows of 'values' used, 2 periods in row order, 0% filled.\n"


@pytest.mark.parametrize("options", [{"period": 1}, {"repeats": "sum"}, {"gaps": "zero"}])
@pytest.mark.parametrize(
    "times",
    [
        *([20233, 20234, 20241], [233, 234, 241], [2023.3, 2023.4, 2024.1], [32023, 42023, 12024]),
        *([2311, 2312, 2401], [202311, 202312, 20241, 20242, 20243], [112023, 122023, 12024]),
        *([2351, 2352, 2401], [2023.51, 2023.52, 2024.1], [2023526, 2023527, 2024011]),
        *(
            [130, 131, 201],
            [2023364, 2023365, 2024001],
            [23364, 23365, 24001],
            [24013122, 24013123, 24020100],
        ),
        *([958, 959, 1000], ["0058", "0059", "0100"], [95958, 95959, 100000], ["9.58", "9.59", "10.00"]),
    ],
)
def test_no_period_is_invented_where_a_packed_digit_carries(times, options):
    frame = pd.DataFrame({"t": times, "v": range(1, len(times) + 1)})
    with pytest.raises(ValueError, match="date_format="):
        load_trace(frame, "v", "t", **options)


def test_packed_times_are_read_as_date_format_says():
    for times in ([900, 950, 1005, 1130, 1230, 1330], ["0900", "0950", "1005", "1130", "1230", "1330"]):
        with pytest.raises(ValueError, match="clock time"):
            counts(times, 60)
        assert counts(times, "1h", date_format="%H%M") == [2, 1, 1, 1, 1]
        assert counts(times, 60, date_format="number") == [2, 1, 0, 1, 0, 1, 0, 1]
    assert counts([45, 130, 215], "1h", date_format="%H%M") == [1, 1, 1]
    with pytest.raises(ValueError, match="clock time"):
        counts([900, 1000, 1100], 60)


def test_numbers_that_read_one_way_only_need_no_date_format():
    assert counts([100, 150, 200, 250], 100) == [2, 2]
    assert counts([105, 170, 310], 100) == [2, 0, 1]
    assert counts([1, 2, 14, 130], 100) == [3, 1]
    frame = pd.DataFrame({"t": [100, 200, 400], "q": [20241, 20233, 20234], "v": [1, 2, 3]})
    assert load_trace(frame, "v", "t", gaps="zero").tolist() == [1, 2, 0, 3]
    assert load_trace(frame, "v", "q", gaps="skip").tolist() == [2, 3, 1]


def test_an_empty_row_of_a_frame_is_a_missing_period():
    frame = pd.DataFrame({"v": [10, None, None, 40], "w": [1, None, None, 2]})
    assert load_trace(frame, "v", gaps="zero").tolist() == [10, 0, 0, 40]
    with pytest.raises(ValueError, match="2 of 4 values are missing"):
        load_trace(frame, "v")
