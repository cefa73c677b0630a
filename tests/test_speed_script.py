import pytest

import speed
from ns_envs.registration import FAMILIES
from timing import findings, solving, tasks


@pytest.mark.parametrize("section", speed.SECTIONS)
def test_each_section_prints_a_table_without_peers(section, capsys):
    speed.main([section, "--tiny"])
    printed = capsys.readouterr().out
    assert "The peers were not run" in printed
    assert printed.count("### ") >= 2


def test_every_family_is_timed_at_about_the_stated_sizes():
    assert list(tasks.SIZED) == list(FAMILIES)
    for family, sizes in tasks.SIZED.items():
        for size in sizes:
            assert 0.75 * size <= tasks.model(tasks.drifting(family, size, 400)).n_states <= 1.25 * size


def test_the_peer_solvers_find_the_same_gain():
    mdp = tasks.model(tasks.drifting("Queue", 10, 400))
    P, r = mdp.P(7), mdp.r(7)
    assert solving.policy_iteration(P, r) == pytest.approx(solving.linear_program(P, r), abs=1e-8)


@pytest.mark.parametrize(
    ("measured", "bound", "verdict"),
    [
        (5, {"at_least": 4}, "yes"),
        (3, {"at_least": 4}, "NO"),
        (3, {"at_most": 4}, "yes"),
        (5, {"at_most": 4}, "NO"),
        (None, {"at_least": 4}, "not measured"),
    ],
)
def test_a_target_says_whether_it_is_met(measured, bound, verdict):
    assert findings.Target("work", measured, "×", **bound).row()[-1] == verdict


def marked(name):
    return f"<!-- generated:{name} -->\nstale\n<!-- end:{name} -->\n"


def test_out_replaces_only_the_marked_tables(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(f"Method\n{marked('Conditions')}Kept\n{marked('Beside other libraries')}End\n", "utf-8")
    monkeypatch.setattr(speed, "SECTIONS", {"rats": speed.SECTIONS["rats"]})
    monkeypatch.setattr(speed, "code_version", lambda: "commit abc")
    speed.main(["--out", str(page)])
    text = page.read_text("utf-8")
    assert text.startswith("Method\n") and "\nKept\n" in text and text.endswith("\nEnd\n")
    assert "commit abc" in text and "| rats, depth 6 |" in text
    assert "stale" not in text and "A RATS decision" not in text


def test_a_comparison_gives_its_ratio_and_verdict():
    comparison = findings.Comparison("work", 3e6, "rival", 2e6)
    assert comparison.row() == ["work", "3M", "rival", "2M", "1.5"]
    assert comparison.target().row()[-1] == "NO"


@pytest.mark.parametrize("arguments", [["stpe"], ["step", "--out", "page.md"], ["--out", "page.md"]])
def test_bad_arguments_are_refused_before_any_work(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.md").write_text("No headings", "utf-8")
    with pytest.raises(SystemExit):
        speed.main(arguments)
    assert capsys.readouterr().out == ""
