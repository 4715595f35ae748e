"""An evaluation's lengths and final info, against each episode played alone."""

import gymnasium as gym
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind.env import VecEnv, stacked_env
from rl_mind.evaluation import Evaluator, StackedEvaluator, actor_policy
from rl_mind.experiment import load_results, sweep
from rl_mind.stacking import Stack
from tests.collect.test_info import TAXI, FirstLegal
from tests.collect.toys import Dice, OwnCounter, Threshold


class Succeeding(Dice):
    """Says whether it has succeeded only when an episode ends, as robotics tasks do."""

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        ending = {"is_success": terminated, "where": obs} if terminated or truncated else {}
        return obs, reward, terminated, truncated, info | ending


def play_alone(seed):
    env, done = Succeeding(), False
    obs, _ = env.reset(seed=seed)
    while not done:
        obs, _, terminated, truncated, info = env.step(int(obs[1] > 0.5))
        done = terminated or truncated
    return info


def check(result, seeds):
    infos = [play_alone(seed) for seed in seeds]
    assert result.lengths.tolist() == [info["time"] for info in infos]
    assert result.final_info["is_success"].tolist() == [info["is_success"] for info in infos]
    assert result.final_info["where"].tolist() == [info["where"].tolist() for info in infos]
    rate = sum(info["is_success"] for info in infos) / len(infos)
    assert result.metrics == {"is_success": pytest.approx(rate)}


KEYS = ["is_success", "where"]


@given(st.integers(1, 12), st.integers(0, 999), st.booleans())
def test_each_episode_has_its_own(count, seed, same_step):
    evaluator = Evaluator(VecEnv(Succeeding, count, seed, same_step), 0, info_keys=KEYS)
    check(evaluator.evaluate(Threshold()), range(seed, seed + count))
    assert evaluator.history == []


def test_a_history_keeps_them_and_can_rank_by_them(tmp_path):
    def make():
        env = VecEnv(Succeeding, 25, 0)
        return Evaluator(env, 1, info_keys=KEYS, score=lambda x: x.metrics["is_success"])

    first, second = make(), make()
    first.run_if_needed(1, Threshold())
    checkpoint.save(tmp_path / "saved", evaluator=first, actor=Threshold())
    checkpoint.load(tmp_path / "saved", evaluator=second, actor=Threshold())
    check(second.history[0], range(25))
    for step in range(2, 12):
        second.run_if_needed(step, Threshold())

    def records(values):
        return [value > max(values[:i], default=-torch.inf) for i, value in enumerate(values)]

    rates = [result.final_info["is_success"].sum().item() for result in second.history]
    returns = [result.mean for result in second.history]
    assert [result.is_best for result in second.history] == records(rates) != records(returns)
    assert second.best_reward == returns[rates.index(max(rates))]


def evaluated(config, seed):
    evaluator = Evaluator(
        VecEnv(Succeeding, 9, seed), 1, info_keys={"never": torch.inf} | dict.fromkeys(KEYS)
    )
    evaluator.run_if_needed(1, Threshold())
    return evaluator


def test_a_sweep_stores_them(tmp_path):
    sweep(evaluated, {"only": {}}, [4], tmp_path, n_jobs=1)
    (stored,), (result,) = load_results(tmp_path)["only"][0].history, evaluated({}, 4).history
    torch.testing.assert_close(vars(stored), vars(result), rtol=0, atol=0)


def test_each_member_of_a_stack_has_its_own():
    stack = Stack([0, 100])
    env = stacked_env(Succeeding, 5, stack.seeds)
    evaluator = StackedEvaluator(stack, env, 1, fixed_starts=True, info_keys=KEYS)
    evaluator.run_if_needed(1, stack.module(Threshold))
    for member in evaluator.members:
        check(member.history[0], range(member.seed, member.seed + 5))


def test_an_episode_that_is_cut_gives_the_info_that_it_has():
    env = VecEnv(Dice, 20, 0, True)
    with pytest.warns(UserWarning, match="cut"):
        result = Evaluator(env, 0, max_steps=3, cut=True, info_keys="time").evaluate(Threshold())
    expected = [min(play_alone(seed)["time"], 3) for seed in range(20)]
    assert result.lengths.tolist() == result.final_info["time"].tolist() == expected


def test_keys_that_cannot_be_read_are_refused():
    with pytest.raises(KeyError, match=r"no 'success'.*is_success"):
        Evaluator(VecEnv(Succeeding, 3, 0), 0, info_keys="success").run(Threshold())
    with pytest.raises(TypeError, match="info_keys needs OwnCounter"):
        Evaluator(OwnCounter(), 0, info_keys="success")


def test_a_policy_and_a_video_see_the_info(tmp_path):
    alone = gym.make(TAXI)
    obs, info = alone.reset(seed=0)
    policy = actor_policy(FirstLegal(), alone.action_space, info_keys="action_mask")
    assert policy(obs, info) == info["action_mask"].argmax()
    env = VecEnv(TAXI, 2, 0, max_episode_steps=3).observe_info("action_mask")
    evaluator = Evaluator(env, 0, run_dir=tmp_path)
    assert torch.equal(evaluator.run_if_needed(0, FirstLegal()).lengths, torch.tensor([3, 3]))
    assert evaluator.visualize_best(video=True).stat().st_size > 1000
