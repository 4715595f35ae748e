"""The examples' updates are replayed, alone and in stacks, and that changes no number."""

import importlib

import pytest
import torch

from rl_mind.capturing import _capture

SETTINGS = {
    "td3": {"steps": 56, "warmup": 8, "normalize": True},
    "sac": {"steps": 40, "warmup": 8},
    "tqc": {"steps": 40, "warmup": 8},
    "ddpg": {"steps": 40, "warmup": 8},
    "dqn": {"steps": 200, "warmup": 8, "prioritized": True},
    "plain_dqn": {"steps": 80, "warmup": 8},
    "a2c": {"steps": 200, "num_envs": 4, "rollout_steps": 5},
    "ppo": {"steps": 64, "num_envs": 4, "rollout_steps": 8, "anneal_clip": True},
}


@pytest.mark.filterwarnings("error::rl_mind.NotReplayedWarning", "ignore:Only 2 runs")
@pytest.mark.parametrize("seeds", [1, 2])
@pytest.mark.parametrize("name", SETTINGS)
def test_an_example_is_replayed_with_the_same_weights(name, seeds, tmp_path, monkeypatch):
    example, replays = importlib.import_module(f"rl_mind.examples.{name}"), []
    replay = _capture._Captured._replay

    def weights(folder):
        settings = {"seeds": seeds, "hidden": (8,), "eval_episodes": 1, "quiet": True}
        config = example.Config(out=tmp_path / folder, **settings, **SETTINGS[name])
        return example.train(config).actor.state_dict()

    def noted(*args):
        replays.append(result := replay(*args))
        return result

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr(_capture._Captured, "_replay", noted)
    replayed = weights("replayed")
    assert sum(result is not _capture.MISSING for result in replays) >= 4
    monkeypatch.setattr(_capture, "_is_watched", lambda: True)
    torch.testing.assert_close(replayed, weights("eager"), rtol=0, atol=0)
