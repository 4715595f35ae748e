import pytest
from PIL import Image

from rl_mind._shared_core import rehearsal_folder
from rl_mind.examples import compare
from rl_mind.experiment import load_results

pytestmark = pytest.mark.filterwarnings("ignore::rl_mind.stats.FewSeedsWarning")


def outcome(folder):
    runs = [run for runs in load_results(folder).values() for run in runs]
    return [(x.name, x.seed, y.rewards.tolist(), y.metrics) for x in runs for y in x.history]


def test_stopped_and_restarted_it_gives_the_same_answer(tmp_path, monkeypatch):
    def config(name):
        return compare.Config(seeds=3, steps=1020, out=tmp_path / name, jobs=1, stack=2)

    verdict = compare.compare(config("unbroken"))
    assert "TD3" in verdict and "DDPG" in verdict and "Welch" in verdict
    assert (tmp_path / "unbroken" / "verdict.txt").read_text("utf-8").strip() == verdict
    with Image.open(tmp_path / "unbroken" / "compare.png") as picture:
        assert len(picture.getcolors(2**16)) > 50

    train, seeds = compare.train_stack, []

    def stopping(algorithm, stack):
        if rehearsal_folder():
            return train(algorithm, stack)
        seeds.append(stack)
        if len(seeds) == 3:
            raise KeyboardInterrupt
        return train(algorithm, stack)

    monkeypatch.setattr(compare, "train_stack", stopping)
    with pytest.raises(KeyboardInterrupt):
        compare.compare(config("broken"))
    assert compare.compare(config("broken")) == verdict
    assert seeds == [(0, 1), (0, 1), (2,), (2,), (2,)]
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")
    assert all("bias" in metrics for *_, metrics in outcome(tmp_path / "broken"))
