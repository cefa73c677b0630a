import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ns_envs.traces import load_trace


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, *args, **options):
        path = tmp_path / "trace.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_trace(path, *args, **options).tolist()

    return write_and_load


@pytest.mark.parametrize("column", ["unit sales", None])
@pytest.mark.parametrize(
    "text",
    [
        "day,unit sales\n2024-01-01,1.5\n2024-01-02,1200\n",
        "\ufeffunit sales,day\r\n1.5,2024-01-01\r\n1200,2024-01-02",
        "day\t Unit  Sales \n2024-01-01\t1.5\n\n\t\n2024-01-02\t1200\n",
        "day;UNIT_SALES\n2024-01-01;1,5\n;\n2024-01-02;1.200\n",
        'Unit sales,\nBy day,\n\nday,unit sales\n2024-01-01,1.5\n2024-01-02,"1,200"\n',
        "March 2024\nday,unit sales\n2024-01-01,1.5\n2024-01-02,1200\n",
        "Report\n\nunit sales\n1.5\n1200\n",
        "unit sales\n1,5\n1200\n",
        "unit sales\n1.5\n1 200\n",
    ],
)
def test_layout_makes_no_difference(load, text, column):
    assert load(text, column) == [1.5, 1200]


@pytest.mark.parametrize("first", ["0", "2024", "1.5"])
def test_a_first_row_that_may_be_names_or_values(load, first):
    text = f"{first}\n10\n20\n"
    with pytest.raises(ValueError, match="ambiguous.*header="):
        load(text)
    assert load(text, header=True) == load(text, first) == [10, 20]
    assert load(text, header=False) == [float(first), 10, 20]


def test_a_file_without_a_header_loses_no_row(load):
    assert load("1,7\n2,8\n", 1, header=False) == load("2024-01-02,8\n2024-01-01,7\n", 1, 0) == [7, 8]
    assert load("Jan 5 2024 08:00\nJan 5 2024 09:10\n", time=0, period="1h") == [1, 1]
    for title in ["", "Sales,\n"]:
        with pytest.raises(ValueError, match="ambiguous"):
            load(title + "shop,2024\nnorth,5\nsouth,1\n")


@pytest.mark.parametrize(
    "text",
    ["y\n10\n\n\n40\n\n", 'y\n10\n""\n""\n40\n', "y,\n10,\n,\n,\n40,\n,\n", "d,y\na,10\nb,\n\nc\nd,40\n"],
)
def test_a_blank_is_a_missing_period(load, text):
    with pytest.raises(ValueError, match="Row 3 .* 2 of 4 values are missing.*gaps="):
        load(text)
    assert load(text, gaps="interpolate") == [10, 20, 30, 40]
    assert load(text, gaps="zero") == [10, 0, 0, 40]
    assert load(text, gaps="skip") == [10, 40]


def test_a_blank_in_memory_is_a_missing_period():
    values = [10, None, None, 40]
    dated = pd.DataFrame({"y": values, "note": ["a", None, None, "b"]}, pd.date_range("2024", periods=4))
    for trace in [values, pd.Series(values, dtype="Int64"), pd.DataFrame({"y": values}), dated]:
        with pytest.raises(ValueError, match="2 of 4 values are missing"):
            load_trace(trace)
        assert load_trace(trace, gaps="interpolate").tolist() == [10, 20, 30, 40]
    assert load_trace([None, 1, 2, None], gaps="interpolate").tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "cells",
    [
        ("$32,370.00", "-$1.50"),
        ("US$ 32 370", "(US$1.50)"),
        ("32.370,00 €", "−1,50 €"),
        ("£32'370.0", "£-1.5"),
    ],
)
def test_money_is_read(load, cells):
    assert load("d;y\n1;{}\n1;{}\n".format(*cells), "y", "d", repeats="sum") == [32368.5]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(["", "a", '"b,\nc"']), max_size=9), min_size=1, max_size=60))
def test_short_and_empty_rows_move_no_value(tmp_path_factory, tails):
    path = tmp_path_factory.getbasetemp() / "ragged.csv"
    rows = [",".join([str(i), *tail]) + "\n" * (10 - len(tail)) for i, tail in enumerate(tails)]
    path.write_text("y,a,b,c,d,e,f,g,h,i\n" + "".join(rows))
    assert load_trace(path, "y").tolist() == list(range(len(tails)))


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-02", "2024-01-30", "2024-01-31"),
        ("02/02/2024", "30/01/2024", "31/01/2024"),
        ("2/2/2024 1:00 PM", "1/30/2024 1:00 PM", "1/31/2024 1:00 PM"),
        ("2 Feb 2024", "30 Jan 2024", "31 Jan 2024"),
        ("February 2nd, 2024", "January 30th, 2024", "January 31st, 2024"),
        ("2024-02-02T01:00+01:00", "2024-01-30T00:00Z", "2024-01-31T00:00Z"),
        ("2024-04", "2024-01", "2024-02"),
        ("11", "8", "9"),
        ("2023 Q2", "2022 Q3", "2022 Q4"),
        ("Q2-2023", "Q3-2022", "Q4-2022"),
        ("1988 Feb", "1987 Nov", "1987 Dec"),
        ("Feb-24", "Nov-23", "Dec-23"),
        ("2024M02", "2023M11", "2023M12"),
        ("2024.02", "2023.11", "2023.12"),
        ("1992 W02", "1991 W51", "1991 W52"),
        ("2025-W01-2", "2024-W52-6", "2024-W52-7"),
        ("2024-03-01 00:00:00 UTC", "2024-02-27 00:00:00 UTC", "2024-02-28 00:00:00 UTC"),
        ("20240201T0100", "20240131T2200", "20240131T2300"),
        ("2024-02-01 01", "2024-01-31 22", "2024-01-31 23"),
        ("2 Oct 2024", "29 Sept 2024", "30 September 2024"),
        ("20240202.0", "20240130.0", "20240131.0"),
    ],
)
def test_dates_are_sorted_and_gaps_filled(load, dates):
    text = "when;y\n" + "".join(f"{date};{y}\n" for date, y in zip(dates, (8, 1, 2), strict=True))
    assert load(text, "y") == [8, 1, 2]
    with pytest.raises(ValueError, match="Row 4 .* 1 of 4 periods are missing.*gaps="):
        load(text, "y", "when")
    assert load(text, "y", "when", gaps="interpolate") == [1, 2, 5, 8]
    assert load(text, "y", "when", gaps="zero") == [1, 2, 0, 8]
    assert load(text, "y", "when", gaps="skip") == [1, 2, 8]


def test_a_date_that_repeats(load):
    text = "day,hour,y\n2024-01-02,1,7\n2024-01-01,22,1\n2024-01-01,23,3\n"
    with pytest.raises(ValueError, match=r"Row 4 .* same time as row 3.*time=\['day'"):
        load(text, "y", "day")
    assert load(text, "y", ["day", "hour"], gaps="interpolate") == [1, 3, 5, 7]
    assert load(text, "y", "day", repeats="sum") == [4, 7]
    assert load(text, "y", "day", repeats="mean") == [2, 7]


def test_options_settle_what_is_ambiguous(load):
    dated = "d,y\n02/01/2024,1\n01/02/2024,2\n"
    with pytest.raises(ValueError, match="Row 2 .*date_format="):
        load(dated, "y", "d")
    assert load(dated, "y", "d", date_format="%m/%d/%Y") == [2, 1]
    with pytest.raises(ValueError, match="could be 1.234 or 1234"):
        load("a;y\n1;1.234\n", "y")
    assert load("a;y\n1;1.234\n", "y", decimal=",") == [1234]
    assert load("a;y\n1;1,234\n", "y") == load("a,y\n1,1.234\n", "y") == [1.234]
    with pytest.raises(ValueError, match="Cannot decode.*encoding="):
        load("café\n1\n".encode("cp1252"))
    assert load("café\n1\n".encode("cp1252"), "café", encoding="cp1252") == [1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\nday,sales\n1,2\n", {}, "no column 'y'.*day, sales"),
        ("d,y\n1,2\n\n2,\n", {}, "Row 4 .*blank"),
        ("d,y\n1,2\n2\n", {}, "Row 3 .*blank"),
        ("d,y\n1,2\n2,-3\n", {}, "Row 3 .*negative"),
        ("d,y\n1,n/a\n2,3\n", {}, "Row 2 .*'n/a'.*not a number"),
        ("d,y\n1,2\n2,1,200\n", {}, "Row 3 .*3 cells"),
        ('y,note\n1,"a\n2,b\n3,c\n', {}, "never closed"),
        ("d,y\n1,2\nTotal,2\n", {}, "Row 3 .*total"),
        ("Y,Y\n1,2\n", {}, "several columns"),
        ("d,y\n", {}, "no rows"),
        ("\n", {}, "empty"),
        ("d,y\n2024-01-01,1\nsoon,2\n", {"time": "d"}, "Row 3 .*not a date"),
        ("d,y\n2024-01-01,1\n2024-01-02,1\n2204-01-03,2\n", {"time": "d"}, "Row 4 .*mostly gaps"),
        ("d,y\n" + "".join(f"{t},1\n" for t in [*range(30), 7.1]), {"time": "d"}, "Row 32 .*much closer"),
        ("d,y\n1,NA\n2,3\n", {"gaps": "zero"}, "Row 2 .*not a number"),
        ("d,y\n1,1\x002\n2,3\n", {}, "Row 2 .*not a number"),
        ("d,y\n1,1e400\n", {}, "Row 2 .*not finite"),
        ("d,y\n" + "1,2\n" * 200 + "1,2,3,4\n", {}, "too many cells.*line 202"),
        ("d,y\n1/2,1\n", {"time": "d", "date_format": "%d/%d"}, "twice"),
        ("d,y\n23:00 CET,1\n", {"time": "d", "date_format": "%H:%M %Z"}, "not a date"),
        ("d,y\n1,1$2\n", {}, "Row 2 .*not a number"),
        ("d,y\n1,$1\n2,€1\n", {}, "Row 3 .*another currency"),
        ("d,y\n1,\n2,\n", {"gaps": "zero"}, "blank too"),
        ("d,y\n1,2\n", {"gap": "zero"}, "Did you mean 'gaps'"),
        ("d,y\n1,2\n", {"gaps": "zeros"}, "Did you mean 'zero'"),
    ],
)
def test_faults_are_named(load, text, options, message):
    with pytest.raises(ValueError, match=message):
        load(text, "y", **options)


def test_arrays_and_pandas():
    series = pd.Series([8, 1, 2], pd.to_datetime(["2024-01-04", "2024-01-01", "2024-01-02"]), name="y")
    assert load_trace(series).tolist() == load_trace([8, 1, 2]).tolist() == [8, 1, 2]
    assert load_trace(series, time="index", gaps="interpolate").tolist() == [1, 2, 5, 8]
    assert load_trace(series.rename_axis("day").reset_index(), time="day", gaps="skip").tolist() == [1, 2, 8]
    for bad, message in [
        (series.where(series > 1), "Row 2024-01-01.*blank"),
        (np.array([1, -1]), "Row 1 .*negative"),
        ([1, None], "Row 1 .*blank"),
        ([], "no rows"),
        (np.array(["2024-01-01"], "datetime64[ns]"), "column="),
        ([1, np.inf], "Row 1 .*finite"),
        (np.ones((2, 2)), r"shape \(2, 2\)"),
        (pd.DataFrame({"a": [1], "b": [2]}), "column=.*a, b"),
        ("absent.csv", "Cannot read"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_trace(bad)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(0, 1e20), min_size=1, max_size=8),
    st.sampled_from([(",", "."), ("\t", "."), (";", ",")]),
    st.randoms(),
)
def test_what_pandas_writes_is_read_back_in_date_order(tmp_path_factory, values, marks, random):
    frame = pd.DataFrame({"month": pd.date_range("2023-01-01", periods=len(values), freq="ME"), "y": values})
    path = tmp_path_factory.getbasetemp() / "written.csv"
    shuffled = frame.iloc[random.sample(range(len(values)), len(values))]
    shuffled.to_csv(path, sep=marks[0], decimal=marks[1])
    assert load_trace(path, "y", "month").tolist() == values


@pytest.mark.parametrize(
    "dates",
    [
        ("202311", "202312", "202401", "202403"),
        ("202451", "202452", "202501", "202503"),
        ("2024013122", "2024013123", "2024020100", "2024020102"),
        ("202401312330", "202401312345", "202402010000", "202402010030"),
        ("1700000000", "1700000060", "1700000120", "1700000240"),
    ],
)
def test_packed_dates_have_no_gap_where_a_digit_carries(load, dates):
    rows = "".join(f"{date},{value}\n" for date, value in zip(dates, [1, 2, 3, 5], strict=True))
    assert load("when,sold\n" + rows, "sold", "when", gaps="interpolate") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (("2024 H1", "2024 H2"), "not a date"),
        (("2024 Q4", "2024 Q5"), "not a date"),
        (("1 Marble 2024", "2 Marble 2024"), "not a date"),
        (("2024-01-01", "today"), "not a date"),
        (("2024-01-01", ""), "not a date"),
        (("2021 W52", "2021 W53"), "not a date"),
        (("2024-01-01 10:00 EST", "2024-01-01 11:00 EST"), "not a date"),
        (("20240228", "20240229", "20240230"), "not a date"),
        (("240130", "240131", "240201"), "date_format="),
        (("30012024", "31012024", "01022024"), "date_format="),
        (("Jan-30", "Jan-31", "Feb-01"), "a day or a year"),
        (("Dec-68", "Jan-69"), "century"),
        (("23:00", "00:00"), "new day"),
        (("08:00-09:00", "09:00-10:00"), "range"),
        (("2024-01-01 10:00Z", "2024-01-01 11:00"), "time zone"),
    ],
)
def test_a_doubtful_date_is_refused(load, dates, message):
    with pytest.raises(ValueError, match=message):
        load("when,y\n" + "".join(f"{date},1\n" for date in dates), "y", "when", gaps="skip")


@pytest.mark.parametrize("freq", ["Y", "Q", "Q-MAR", "M", "W", "D", "h"])
def test_a_period_index_is_read_and_so_is_its_file(load, freq):
    series = pd.Series([30, 40, 10], pd.period_range("2022-12-31", periods=3, freq=freq, name="when"))[::-1]
    assert load_trace(series, time="index").tolist() == load(series.to_csv(), "0", "when") == [30, 40, 10]


def test_a_long_gap_in_months_is_counted_exactly(load):
    assert load("m,y\n2020-01,1\n2020-02,1\n2030-02,1\n", "y", "m", gaps="zero") == [1, 1, *[0] * 119, 1]


def test_typed_numbers_are_not_respelled():
    assert load_trace(pd.DataFrame({"y": [1.234]}), decimal=",").tolist() == [1.234]
    assert load_trace(pd.DataFrame({"tags": [["a"], []], "y": [1, 2]})).tolist() == [1, 2]
    for dtype in ["f2", "f4", ">f8", "u1", bool, str, object]:
        assert load_trace(np.array([1, 0]).astype(dtype)).tolist() == [1, 0]


def test_a_count_is_not_a_date_to_add_hours_to(load):
    with pytest.raises(ValueError, match="not a date"):
        load("year,month,sold\n2023,11,1\n2023,12,2\n2024,1,3\n", "sold", ["year", "month"], gaps="skip")


@pytest.mark.parametrize("column", ["0", 1])
def test_an_unnamed_series_is_read_as_pandas_saves_it(load, column):
    assert load(pd.Series([4, 5, 6]).to_csv(), column) == [4, 5, 6]


def test_a_name_may_be_a_number_without_being_looked_for_in_the_data(load):
    assert load("date,7 day mean\n2024-01-01,1\n2024-01-02,2\n") == [1, 2]
    assert load("Sales\nday,2023,2024\nMon,2024,2\nTue,3,4\n", "2024") == [2, 4]
    assert load("Mon,5\nTue,1\nWed,3\n", "1", header=False) == [5, 1, 3]


def test_masked_values_and_an_indented_total_are_not_data(load):
    with pytest.raises(ValueError, match=r"Row 1 .* blank"):
        load_trace(np.ma.array([1, 999, 3], mask=[0, 1, 0]))
    with pytest.raises(ValueError, match=r"Row 4 .* total"):
        load("shop,day,sold\na,Mon,1\na,Tue,2\n,Total,3\n", "sold")


def test_an_index_of_objects_and_an_array_of_bytes_are_read_as_text():
    sales = pd.Series(1, pd.to_datetime(["2024-01-01 09:00", "2024-01-01 17:00", "2024-01-02 12:00"]))
    assert load_trace(sales.groupby(sales.index.date).sum(), time="index").tolist() == [2, 1]
    stores = pd.DataFrame({"units": [4, 5, 6]}, pd.Index([1, "web", 1], name="store"))
    assert load_trace(stores, where={"store": 1}).tolist() == [4, 6]
    assert load_trace(np.array([b"3", b"7"])).tolist() == [3, 7]
