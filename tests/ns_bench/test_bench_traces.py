import ns_bench
from ns_envs.traces import loading, recent


def test_a_trace_is_parsed_once_and_the_workers_are_given_the_series(tmp_path, monkeypatch):
    """No file of this content can be parsed, so a worker that tried would fail."""
    (path := tmp_path / "log.csv").write_text("")
    calls, reading = [], loading.read_trace([1, 3, 2], {})
    monkeypatch.setattr(recent, "readings", {})
    monkeypatch.setattr(loading, "_read", lambda *given: calls.append(given) or reading)
    task = {"id": "Queue-Trace", "options": {"trace": str(path), "time": "time", "where": {"store": [3, 4]}}}
    runs = ns_bench.run(
        envs=task, agents="random", horizon=50, seeds=3, out=tmp_path, workers=1, report=False
    )
    assert list(runs["status"]) == ["ok"] * 3 and len(calls) == 1
