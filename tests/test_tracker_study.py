import pandas as pd
import pytest

import tracker_study


def test_regret_is_a_floored_ratio_of_means_over_seeds():
    runs = pd.DataFrame(
        [("q", "a", 30, 10, 110), ("q", "a", 70, 10, 310), ("q", "b", 5, 10, 110), ("q", "b", 10, 10, 310)],
        columns=["env", "agent", "regret", "oracle_regret", "random_regret"],
    )
    assert tracker_study.excess_regret(runs).loc["q"].to_dict() == pytest.approx({"a": 40 / 200, "b": 0.01})


def test_the_study_tunes_a_rival_and_compares_with_it(tmp_path, capsys):
    group = tracker_study.Group([tracker_study.task("Queue-Drift", horizon=2000)], ["ns-nac"], 1, 2)
    tracker_study.tune(tmp_path, 1, {"changing": group})
    tracker_study.compare(tmp_path, 1, {"changing": group})
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| Queue-Drift"))
    _, ours, rival, theirs, ratio = (cell.strip(" %") for cell in row.strip("|").split("|"))
    assert rival == "ns-nac"
    assert float(ratio) == pytest.approx(float(ours) / float(theirs), abs=0.01)
