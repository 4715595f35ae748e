import copy
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor, StochasticAction
from rl_mind.data import Rollout, Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.collect.toys import Constant, Counter, Dice, OwnCounter, StepCounter, Threshold
from tests.interrupting import interrupted_at_each_line

COLLECTORS = [TransitionCollector, RolloutCollector, EpisodeCollector]
copies, seeds = st.integers(1, 4), st.integers(0, 999)
call_sizes = st.lists(st.integers(1, 7), min_size=1, max_size=4)


def naive_steps(seed, same_step):
    """One `Dice` copy's steps under `Threshold`, with `None` for a step that only resets."""
    env = Dice()
    obs, _ = env.reset(seed=seed)
    while True:
        action = int(obs[1] > 0.5)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        yield (
            obs.tolist(),
            action,
            torch.tensor(reward).item(),
            next_obs.tolist(),
            terminated,
            truncated,
        )
        obs = next_obs
        if terminated or truncated:
            obs, _ = env.reset()
            if not same_step:
                yield None


def rows(*columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


@given(copies, seeds, st.booleans(), call_sizes)
def test_transitions_match_a_naive_loop(count, seed, same_step, sizes):
    collector = TransitionCollector(VecEnv(Dice, count, seed, same_step), Threshold())
    streams, total = [naive_steps(seed + i, same_step) for i in range(count)], 0
    for size in sizes:
        got = collector.collect(size)
        expected = [row[:5] for _ in range(size) for row in map(next, streams) if row]
        assert rows(got.obs, got.action.value, got.reward, got.next_obs, got.terminated) == expected
        assert torch.equal(got.action.log_prob, -got.obs[:, 1])
        total += len(expected)
    assert collector.steps == total


@given(copies, seeds, call_sizes)
def test_rollouts_match_a_naive_loop(count, seed, sizes):
    collector = RolloutCollector(VecEnv(Dice, count, seed, True), Threshold())
    streams = [naive_steps(seed + i, True) for i in range(count)]
    for size in sizes:
        rollout = collector.collect(size)
        assert (type(rollout), rollout.reward.shape) == (Rollout, (size, count))
        got = rollout.flatten()
        columns = got.obs, got.action.value, got.reward, got.next_obs, got.terminated, got.truncated
        assert rows(*columns) == [next(stream) for _ in range(size) for stream in streams]
    assert collector.steps == sum(sizes) * count


@given(copies, seeds, st.booleans(), st.integers(1, 9))
def test_episodes_match_a_naive_loop(count, seed, same_step, wanted):
    collector = EpisodeCollector(VecEnv(Dice, count, seed, same_step), Threshold())
    episodes = collector.collect(wanted)
    assert len(episodes) == wanted
    streams = [naive_steps(seed + i, True) for i in range(count)]
    for got, stream in zip(episodes, itertools.cycle(streams)):
        expected = [next(stream)]
        while not any(expected[-1][4:]):
            expected.append(next(stream))
        assert rows(got.obs, got.action.value, got.reward, got.all_obs[1:]) == [
            x[:4] for x in expected
        ]
        assert got.terminated is expected[-1][4]
    assert collector.steps == sum(map(len, episodes))
    assert all(episode.obs[0, 0] == 0 for episode in collector.collect(count))


def test_short_episodes_are_not_favoured():
    torch.manual_seed(0)
    env = VecEnv("CartPole-v1", 64, seed=0)
    collector = EpisodeCollector(env, RandomActor(env.action_space))
    lengths = [len(episode) for _ in range(40) for episode in collector.collect(8)]
    assert sum(lengths) / len(lengths) == pytest.approx(22.3, abs=2)


class Scribbler(Actor):
    """Writes 1, 2, 3 into one reused tensor, and wipes the observation that it is given."""

    def __init__(self):
        super().__init__()
        self.calls, self.output = 0, torch.zeros(1, 1)

    def forward(self, obs):
        assert not torch.is_grad_enabled()
        obs.fill_(-1)
        self.calls += 1
        return Action(self.output.fill_(self.calls))


@pytest.mark.parametrize("make_env", [OwnCounter, lambda: VecEnv(Counter, 1, 0, True)])
@pytest.mark.parametrize("kind", COLLECTORS)
def test_recorded_data_is_out_of_everyones_reach(kind, make_env):
    collector = kind(make_env(), Scribbler())
    if kind is EpisodeCollector:
        (got,) = collector.collect(1)
        next_obs = got.all_obs[1:]
    else:
        pieces = [collector.collect(1), collector.collect(2)]
        got = pieces[0].cat(pieces)
        next_obs = got.next_obs
    assert got.obs.flatten().tolist() == [0, 1, 2]
    assert got.action.value.flatten().tolist() == next_obs.flatten().tolist() == [1, 2, 3]


def test_changing_a_batch_does_not_change_the_next():
    collector = TransitionCollector(VecEnv(Counter, 1), Constant(0.5))
    seen = []
    for _ in range(5):
        batch = collector.collect(1)
        seen.append(batch.obs.flatten().tolist())
        batch.map(torch.Tensor.zero_)
    assert seen == [[0], [1], [2], [], [0]]


DISTURBANCES = {
    "evaluator": lambda c: Evaluator(c.env, 1).run(c.actor),
    "other collector": lambda c: TransitionCollector(c.env, c.actor).collect(1),
    "reset": lambda c: c.reset(),
    "forgotten observation": lambda c: setattr(c, "_obs", None),
    "new env": lambda c: setattr(c, "env", copy.deepcopy(c.env)),
}
DIRECT_MOVES = {
    "step": lambda c: c.env.step(torch.zeros(1)),
    "gymnasium step": lambda c: c.env.gym_env.step([[0.0]]),
    "load": lambda c: c.env.load_state_dict(c.env.state_dict()),
}


@pytest.mark.parametrize("kind", COLLECTORS[:2])
@pytest.mark.parametrize(
    ("own", "how"),
    [(True, x) for x in DISTURBANCES] + [(False, x) for x in DISTURBANCES | DIRECT_MOVES],
)
def test_a_moved_env_gives_fresh_episodes(kind, own, how):
    collector = kind(OwnCounter() if own else VecEnv(Counter, 1, 0, True), Constant(0.5))
    collector.collect(2)
    (DISTURBANCES | DIRECT_MOVES)[how](collector)
    batch = collector.collect(2)
    assert (batch.obs.flatten().tolist(), batch.next_obs.flatten().tolist()) == ([0, 1], [1, 2])


def test_a_move_of_the_env_inside_a_users_wrapper_is_noticed():
    class Wrapper:
        num_envs, same_step_reset = 1, True

        def __init__(self, inner):
            self.inner, self.reset, self.step = inner, inner.reset, lambda x: inner.step(x)

    env = VecEnv(Counter, 1, 0, True)
    collector = TransitionCollector(Wrapper(Wrapper(env)), Constant(0.5))
    assert [collector.collect(1).obs.item() for _ in range(2)] == [0, 1]
    Evaluator(env, 1).run(collector.actor)
    assert collector.collect(1).obs.item() == 0


def test_a_program_may_supply_the_first_observation():
    env = VecEnv(Dice, 2, 0)
    collector = TransitionCollector(env, Threshold())
    collector._obs = first = env.reset()
    assert torch.equal(collector.collect(1).obs, first)


def test_a_refused_action_loses_nothing_and_the_actor_can_be_replaced():
    collector = TransitionCollector(VecEnv(Counter, 1, length=9), Constant(0.5))
    collector.collect(2)
    collector.actor = Constant(torch.nan)
    with pytest.raises(ValueError, match="sub-environment 0"):
        collector.collect(1)
    collector.actor = Constant(0.25)
    batch = collector.collect(1)
    assert (batch.obs.item(), batch.action.value.item(), collector.steps) == (2, 0.25, 3)


@given(copies, seeds, st.booleans(), call_sizes)
def test_memory_is_carried_and_cleared_per_copy(count, seed, same_step, sizes):
    env, actor = VecEnv(Dice, count, seed, same_step), StepCounter()
    collector = TransitionCollector(env, actor)
    batch = Transitions.cat([collector.collect(size) for size in sizes])
    assert torch.equal(batch.action.log_prob, batch.obs[:, 0])
    for episode in EpisodeCollector(env, actor).collect(6):
        assert episode.action.log_prob.tolist() == list(range(len(episode)))


@given(copies, seeds, call_sizes)
def test_recurrent_rollouts_keep_the_state_of_every_step(count, seed, sizes):
    collector = RolloutCollector(VecEnv(Dice, count, seed, True), StepCounter())
    for call, size in enumerate(sizes):
        if call == 2:
            collector.reset()
        rollout = collector.collect(size)
        assert torch.equal(rollout.state.value - 100, rollout.obs[..., 0])
        assert torch.equal(rollout.first, rollout.obs[..., 0] == 0)


def test_a_recurrent_actor_never_joins_mid_episode():
    collector = TransitionCollector(VecEnv(Dice, 4, 0), Threshold())
    collector.collect(1)
    collector.actor = StepCounter()
    assert collector.collect(1).obs[:, 0].tolist() == [0] * 4


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize("actor", [Threshold(), StepCounter()])
def test_a_restored_or_copied_collector_carries_on(actor, same_step):
    collector = TransitionCollector(VecEnv(Dice, 5, 0, same_step), actor)
    collector.collect(6)
    twins = [TransitionCollector(VecEnv(Dice, 5, 9, same_step), actor), copy.deepcopy(collector)]
    twins[0].load_state_dict(collector.state_dict())
    expected = collector.collect(8)
    for twin in twins:
        got = twin.collect(8)
        assert rows(got.obs, got.action.log_prob) == rows(expected.obs, expected.action.log_prob)
        assert twin.steps == collector.steps


def test_an_endless_episode_stops_at_the_cap():
    collector = EpisodeCollector(VecEnv("CliffWalking-v1", 2), Constant(3), max_steps=50)
    with pytest.raises(RuntimeError, match=r"after 50 steps.*max_episode_steps"):
        collector.collect(1)
    assert len(EpisodeCollector(VecEnv(Counter, 1), Constant(0.0), max_steps=3).collect(4)) == 4


@pytest.mark.parametrize("kind", COLLECTORS)
@pytest.mark.parametrize(
    ("actor", "count", "message"),
    [
        (Threshold(), 0, "n_(steps|episodes) must be a whole number of at least 1"),
        (lambda obs: torch.zeros(2), 1, r"Action\(value\)"),
        (
            lambda obs: StochasticAction(torch.zeros(2), torch.zeros(1)),
            1,
            "action.log_prob must have one row",
        ),
        (lambda obs: StochasticAction(torch.zeros(2), torch.zeros(())), 2, "action.log_prob"),
    ],
)
def test_misuse_is_named(kind, actor, count, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(VecEnv(Dice, 2, 0, True), actor).collect(count)


def test_rollouts_need_same_step_resets():
    with pytest.raises(ValueError, match="same_step_reset=True"):
        RolloutCollector(VecEnv(Dice, 2), Threshold())


@pytest.mark.parametrize("make_env", [OwnCounter, lambda: VecEnv(Counter, 1, 0, True)])
@pytest.mark.parametrize("actor", [Constant(0.5), StepCounter()])
def test_ctrl_c_anywhere_in_collect_leaves_only_true_steps(make_env, actor):
    def started():
        collector = TransitionCollector(make_env(), actor)
        collector.collect(1)
        return collector

    for collector in interrupted_at_each_line(started, lambda x: x.collect(1)):
        batch = collector.collect(2)
        assert torch.equal(batch.next_obs, batch.obs + 1)
        if isinstance(actor, StepCounter):
            assert torch.equal(batch.action.log_prob, batch.obs[:, 0])


def test_a_subclass_hears_only_of_the_resets_that_its_user_asks_for():
    class Counting(EpisodeCollector):
        def reset(self):
            raise AssertionError

    assert len(Counting(VecEnv(Dice, 2, 0), Threshold()).collect(3)) == 3


@pytest.mark.parametrize("rows", [slice(None), slice(1, 3)])
def test_a_rollouts_flags_open_with_torch_load_despite_their_notes(rows, tmp_path):
    rollout = RolloutCollector(VecEnv(Dice, 2, 0, True), Threshold()).collect(4)[rows]
    torch.save(rollout.truncated, tmp_path / "flags")
    assert torch.equal(torch.load(tmp_path / "flags", weights_only=True), rollout.truncated)


@pytest.mark.parametrize("same_step", [False, True])
def test_changing_a_single_step_does_not_reach_the_collector(same_step):
    collectors = [
        TransitionCollector(VecEnv(Counter, 2, 0, same_step), Constant(0.0)) for _ in range(2)
    ]
    for _ in range(8):
        changed, kept = (collector.collect(1) for collector in collectors)
        torch.testing.assert_close(changed.obs, kept.obs)
        changed.map(lambda tensor: tensor.fill_(7))
    assert torch.equal(*(collector.pop_finished().returns for collector in collectors))
