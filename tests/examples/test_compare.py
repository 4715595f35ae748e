from rl_mind.examples import compare
from rl_mind.experiment import load_results


def test_it_reports_both_algorithms_and_their_bias(tmp_path):
    config = compare.Config(seeds=2, steps=8, out=tmp_path, jobs=1)
    table = compare.compare(config)
    assert "td3" in table and "ddpg" in table
    assert "<h3>bias</h3>" in (tmp_path / "report.html").read_text("utf-8")
    results = load_results(tmp_path)
    assert {name: [run.stack for run in runs] for name, runs in results.items()} == {
        "DDPG": [(0, 1)] * 2,
        "TD3": [(0, 1)] * 2,
    }
