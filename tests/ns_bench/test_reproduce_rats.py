import re

import pytest

from ns_bench.reproduce import rats, reproduce
from ns_bench.reproduce.claims import VERDICTS


def test_the_table_reproduces_and_the_claims_that_fail_are_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(rats, "REPEATS", 4000)
    monkeypatch.setenv("COLUMNS", "200")
    reproduce("rats", tmp_path / "new")
    rows = [re.split(r"\s{2,}", line.strip()) for line in capsys.readouterr().out.splitlines()]
    claims = [(float(row[2]), row[-1]) for row in rows if row[-1] in VERDICTS.values()]
    figures, verdicts = zip(*claims, strict=True)
    # Computed independently, in rational arithmetic: RATS's row, then its CVaR against each baseline's.
    assert figures[:6] == pytest.approx([-0.049653, -0.81, -0.060045, -0.81, 0.658667, -0.043928], rel=1e-3)
    assert figures[18:21] == pytest.approx([-0.81 + 0.9, -0.043928 - 0.019985, -0.774], rel=1e-3)
    assert verdicts == ("reproduced",) * 19 + ("NOT reproduced",) * 3
    assert (tmp_path / "new" / "rats.png").stat().st_size > 10_000


def test_a_number_that_sampling_cannot_explain_is_not_reproduced(monkeypatch):
    monkeypatch.setattr(rats, "REPEATS", 1000)
    monkeypatch.setattr(rats, "PUBLISHED", {"rats": {0.0: (0.1, -0.81)}})
    assert [claim.holds for claim in rats.table_claims()] == [False, True]


def test_an_unknown_name_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'rats'"):
        reproduce("rat", tmp_path)
