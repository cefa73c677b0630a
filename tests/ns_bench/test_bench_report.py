import csv
import html
import re
import shutil
import subprocess

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ns_bench
from ns_bench.__main__ import main
from ns_bench.output import drawing, tables
from ns_bench.results import manifest

LABELS = [
    "<b>x</b>",
    "a_b&c",
    "$x",
    "=1+1",
    "_under $a^b$",
    "[first] 100% \\ #1 {}",
    "</script> | *ε* é 代理",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    experiment = {
        "envs": [{"id": "Queue-Piecewise", "label": "@<u>q</u>", "sweep": {"horizon": [500, 1000]}}],
        "agents": [
            *(
                {"name": "ns-nac", "label": label, "params": {"restarts": i + 1}}
                for i, label in enumerate(LABELS)
            ),
            {"name": "ns-nac", "sweep": {"actor_lr": [0.01, 0.1]}},
            {"name": "rats", "seeds": 2},
        ],
    }
    ns_bench.run(experiment, seeds=3, out=out, workers=1)
    return out


def test_a_report_that_is_up_to_date_is_not_drawn_again(folder, monkeypatch):
    monkeypatch.setattr("ns_bench.output.page.render", None)
    env = {"id": "Queue-Piecewise", "label": "@<u>q</u>", "sweep": {"horizon": [500]}}
    assert len(ns_bench.run(envs=env, agents="rats", seeds=1, out=folder)) == 1
    assert (folder / "report.html").exists()


def test_labels_stay_text_in_the_page_and_its_plots(folder):
    page = (folder / "report.html").read_text()
    assert "<b>" not in page and "<u>" not in page and page.count("</script>") == 1
    for label in LABELS:
        assert f">{html.escape(label)}</text>" in page
        assert f"</span>{html.escape(label)}</td>" in page


def test_the_page_is_self_contained_and_complete(folder):
    page = (folder / "report.html").read_text()
    assert " src=" not in page and 'href="http' not in page
    for text in ("ns_bench.run(", 'id="sweeps"', ">optimum<", "rats *", ">partial</td>", "all agents share"):
        assert text in page
    assert all(path.read_bytes().startswith(b"%PDF") for path in (folder / "figures").iterdir())
    assert len(list((folder / "figures").iterdir())) == page.count("<svg") == 2 + 2 * 2 + 3


def test_spreadsheets_get_no_formula(folder):
    for name in ("runs.csv", "summary.csv", "leaderboard.csv", "improvement.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert {"'=1+1", "$x"} <= cells
        assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert r"| \</script\> \| \*ε\* é 代理 |" in (folder / "leaderboard.md").read_text()


def test_labels_stay_text_in_latex(folder):
    expected = [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}",
        r"a\_b\&c",
        r"\_under \$a\textasciicircum{}b\$",
        r"{[}first] 100\% \textbackslash{} \#1 \{\}",
        r"\textbar{} {*}$\epsilon${*} é (U+4EE3)(U+7406)",
    ]
    for name in ("results.tex", "leaderboard.tex", "tasks_by_agents.tex"):
        text = (folder / name).read_text()
        assert [label for label in expected if label not in text] == []
        assert r"\textbf" in text and not re.search(r"(?<!\\)[%#_^]", text)


@given(st.text())
def test_no_text_can_change_a_latex_table(text):
    bare = re.sub(r"\\[&%$#_{}`]|\$\\[a-z]+\$|\\text[a-z]+|\\char34", "", tables.latex_text(text))
    assert not set(bare) & set("\\&%$#_^~") and bare.count("{") == bare.count("}")


def test_figures_follow_the_users_style(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "styled")
    style = {"font.size": 13, "axes.prop_cycle": matplotlib.cycler(color=["#123456", "#abcdef"])}
    with matplotlib.rc_context(style | {"axes.facecolor": "#fedcba"}):
        page = ns_bench.report(copy).read_text()
    assert (
        all(text in page for text in ("13px", "stroke: #123456", "fill: #fedcba")) and "#1f77b4" not in page
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(folder):
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "tables.tex"], cwd=folder, input=b"", capture_output=True
    )
    assert done.returncode == 0, done.stdout[-2000:]


def test_agents_added_later_change_no_colour():
    pairs = [manifest.Pair({}, {"label": f"agent {i}"}, {}) for i in range(30)]
    looks = drawing.looks(pairs)
    assert drawing.looks(pairs[:7]).items() <= looks.items()
    assert len({(look.colour, look.dash) for look in looks.values()}) == 30


def test_report_rebuilds_the_same_page_without_running(folder, monkeypatch, capsys):
    before = (folder / "report.html").read_text()
    (folder / "report.html").unlink()
    monkeypatch.setattr("ns_bench.execution.worker.Worker.do", None)
    assert main(["report", str(folder)]) == 0
    assert (folder / "report.html").read_text() == before
    assert main(["report", str(folder / "figures")]) == 2
    assert "holds no results" in capsys.readouterr().err
