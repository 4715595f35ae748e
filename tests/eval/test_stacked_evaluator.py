"""A stack's environments and evaluations against each seed's alone, and the proof of no leak."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rl_mind import checkpoint, stats
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer, minibatches
from rl_mind.env import VecEnv, stacked_env
from rl_mind.evaluation import Evaluator, StackedEvaluator, critic_bias
from rl_mind.nn import RunningNormalizer, build_mlp
from rl_mind.stacking import LeakError, Stack, check_independence

SEEDS = (0, 100, 200)


class Policy(Actor[Action]):
    def __init__(self):
        super().__init__()
        self.net = build_mlp([4, 8, 2])

    def forward(self, obs):
        return Action(self.net(obs).argmax(-1))


def evaluator_of(stack, **options):
    return StackedEvaluator(stack, stacked_env("CartPole-v1", 4, stack.seeds), 1, **options)


@pytest.mark.parametrize("backend", ["auto", "sync"])
def test_each_member_plays_the_episodes_of_its_seed_alone(backend):
    stack = Stack(SEEDS)
    policy = stack.module(Policy)
    env = stacked_env("CartPole-v1", 2, SEEDS, backend=backend)
    rollout = RolloutCollector(env, policy).collect(30).flatten()
    for index, member in enumerate(stack.members(policy)):
        alone = RolloutCollector(VecEnv("CartPole-v1", 2, SEEDS[index], True), member)
        assert torch.equal(rollout.next_obs[index::3], alone.collect(30).flatten().next_obs)


def test_each_member_keeps_its_own_history_and_best_actor(tmp_path):
    stack = Stack(SEEDS)
    policy = stack.module(Policy)
    options = {"fixed_starts": True, "ties": "latest"}
    evaluator = evaluator_of(stack, metrics=lambda _: {"seed": SEEDS}, **options)
    alone = [Evaluator(VecEnv("CartPole-v1", 4, seed), 1, **options) for seed in SEEDS]
    assert [member.best_actor for member in evaluator.members] == [None] * 3
    for step in range(1, 9):
        nn.utils.vector_to_parameters(torch.randn(3 * 58), policy.parameters())
        pooled = evaluator.run_if_needed(step, policy)
        assert evaluator.run_if_needed(step, policy) is None
        members = zip(alone, stack.members(policy), strict=True)
        means = [one.run_if_needed(step, member).mean for one, member in members]
        assert pooled.mean == pytest.approx(sum(means) / 3)

    checkpoint.save(tmp_path / "run", evaluator=evaluator, policy=policy)
    restored = evaluator_of(stack, **options)
    checkpoint.load(tmp_path / "run", evaluator=restored, policy=stack.module(Policy))
    for member, one in zip([*evaluator.members, *restored.members], 2 * alone, strict=True):
        assert [(x.mean, x.is_best) for x in member.history] == [
            (x.mean, x.is_best) for x in one.history
        ]
        assert member.history[-1].metrics == {"seed": member.seed}
        assert member.best_reward == one.best_reward == one.run(member.best_actor).mean()
        assert_close(member.best_actor.state_dict(), one.best_actor.state_dict(), rtol=0, atol=0)
    assert len({tuple(x.is_best for x in one.history) for one in alone}) > 1
    assert stats.final_scores(evaluator.members).tolist() == means
    for seeds in [(0, 100, 300), (0,)]:
        with pytest.raises(checkpoint.CheckpointError, match="seeds"):
            checkpoint.load(tmp_path / "run", evaluator=evaluator_of(Stack(seeds), **options))


def test_each_member_has_its_own_bias(monkeypatch):
    stack = Stack(SEEDS)
    policy, critic = stack.module(Policy), stack.module(nn.Linear, 4, 1)
    monkeypatch.setattr(StackedEvaluator, "_reseed", lambda *_: None)  # For the same episodes.
    biases = evaluator_of(stack).critic_bias(policy, lambda obs, _: critic(obs), 0.9)
    for seed, bias, actor, own in zip(
        SEEDS, biases, stack.members(policy), stack.members(critic), strict=True
    ):
        env = VecEnv("CartPole-v1", 4, seed)
        assert_close(vars(bias), vars(critic_bias(env, actor, lambda x, _, f=own: f(x), 0.9)))


def test_slips_are_refused():
    stack = Stack(SEEDS)
    with pytest.raises(ValueError, match="with stacked_env"):
        StackedEvaluator(stack, VecEnv("CartPole-v1", 4), 1)
    with pytest.raises(ValueError, match="same-step resets"):
        stacked_env("CartPole-v1", 4, SEEDS, same_step_reset=False)
    with pytest.raises(TypeError, match="one integer for each member"):
        stacked_env("CartPole-v1", 4, 3)
    evaluator = evaluator_of(stack, metrics=lambda _: {"bias": 1.0})
    with pytest.raises(ValueError, match="3 numbers for 'bias'"):
        evaluator.run_if_needed(1, stack.module(Policy))
    assert not evaluator.history


def program(leak=None):
    """A nonsensical learner that uses every block, and may be given one of the usual mistakes."""

    def train(seeds):
        stack = Stack(seeds)
        policy = stack.module(Policy)
        normalizer = stack.module(RunningNormalizer, 4)
        scale = stack.parameter(torch.tensor(1.0))
        buffer = stack.buffer(ReplayBuffer(50))
        if leak == "normaliser":
            normalizer = RunningNormalizer(4)
        if leak == "one weight":
            scale = torch.tensor(1.0, requires_grad=True)
        if leak == "replay":
            buffer = ReplayBuffer(50)
        weights = list(policy.parameters())
        optimizer = torch.optim.SGD([*weights, scale], 0.1)
        env = stacked_env("CartPole-v1", 2, [10 * seed for seed in seeds])
        if leak == "unseeded":
            env = VecEnv("CartPole-v1", 6, same_step_reset=True)
        collector = RolloutCollector(env, policy)
        evaluator = evaluator_of(stack)
        if leak == "evaluation":
            evaluator._reseed = lambda _: None
        for step in range(1, 4):
            rollout = collector.collect(12)
            normalizer.update(rollout.obs)
            buffer.add(rollout.flatten())
            obs = normalizer(buffer.sample(12).obs)
            if leak == "sorted":
                obs = obs[obs[:, 0].argsort()]
            for batch in minibatches(obs, 12) if leak == "shuffle" else stack.minibatches(obs, 4):
                target = stack.standardize(batch[:, 0])
                if leak == "standardised":
                    target = batch[:, 0] - batch[:, 0].mean()
                if leak == "the first's":
                    target = target * batch[0, 1]
                values = policy.net(batch)[:, 0] * stack.per_row(scale, len(batch))
                optimizer.zero_grad()
                stack.backward((values - target).square().mean())
                (nn.utils if leak == "clip" else stack).clip_grad_norm_(weights, 0.01)
                optimizer.step()
            evaluator.run_if_needed(step, policy)
        return evaluator

    return train


def test_a_right_program_passes_and_the_generators_stay():
    before = torch.get_rng_state()
    check_independence(program())
    assert torch.equal(torch.get_rng_state(), before)


LEAKS = ["normaliser", "one weight", "replay", "sorted", "shuffle", "standardised", "the first's"]


@pytest.mark.parametrize("leak", [*LEAKS, "clip", "evaluation"])
def test_planted_leaks_are_found(leak):
    what = "evaluation at step" if leak == "evaluation" else r"Policy\.net"
    found = rf"Seed \d's {what}.* changed with the other members"
    is_refused_at_once = leak in ("normaliser", "replay", "clip")
    with pytest.raises(LeakError, match="would mix" if is_refused_at_once else found):
        check_independence(program(leak))


def test_a_program_that_cannot_be_judged_does_not_pass():
    with pytest.raises(ValueError, match="other results each time"):
        check_independence(program("unseeded"))
    with pytest.raises(ValueError, match="built no stacked module"):
        check_independence(lambda seeds: None)
