import numpy as np
import pytest

import ns_bench
from ns_bench.reproduce import plasticity
from ns_bench.reproduce.plasticity import PLAIN, Measured


def rising(first, last, spread=0.001):
    """Three seeds that stay at `first` for a fifth of the run, and at `last` for the final fifth."""
    values = np.tile([first] * 2 + [9.0] * 6 + [last] * 2, (3, 1))
    values[:, -2:] += [[-spread], [0], [spread]]
    return Measured(values, values / 10)


def test_the_verdicts_follow_from_the_runs(monkeypatch):
    found = {
        PLAIN: rising(0.4, 0.8),
        "cures": rising(0.3, 0.3),
        "helps": rising(0.4, 0.6),
        "harms": rising(0.9, 0.9),
        "varies": rising(0.7, 0.7, spread=0.2),
    }
    monkeypatch.setattr(plasticity, "REMEDIES", list(found)[1:])
    claims = list(plasticity.claims(found))
    assert [x.ours.value for x in claims] == pytest.approx([0.4, 0.04, -0.5, 0, -0.2, 0.2, 0.1, 0, -0.1, 0])
    assert [x.holds for x in claims] == [True, False, True, True, True, False, False, True, None, None]


def test_a_small_version_splits_the_benchmarks_regret_into_parts(monkeypatch, tmp_path, capsys):
    for name, value in {"HORIZON": 2000, "PERIOD": 200, "SEEDS": 2, "REMEDIES": {"l2-init": {}}}.items():
        monkeypatch.setattr(plasticity, name, value)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # each worker would compile anew
    plasticity.reproduce(tmp_path)
    assert "l2-init" in capsys.readouterr().out
    assert (tmp_path / "plasticity.png").read_bytes().startswith(b"\x89PNG")

    curves = ns_bench.curves(tmp_path / "plasticity").query("agent == @PLAIN")
    found, own = plasticity.measured(curves), curves.query("seed == 1")
    sums = own.pivot(index="step", columns="series", values="value")
    part = sums.loc[600] - sums.loc[400]
    expected = (part["regret"] - part["oracle_regret"]) / (part["random_regret"] - part["oracle_regret"])
    assert found.regret[1, 2] == pytest.approx(expected)
    assert found.dead[1, 2] == pytest.approx(sums.loc[401:600, "dead_units"].mean())
