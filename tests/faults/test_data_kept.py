"""Data reach the learner as they were, or are refused."""

import importlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical
from torch.testing import assert_close

from rl_mind import data
from rl_mind._shared_collect import action_converter
from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.datasets import from_minari, load_demonstrations
from rl_mind.env import VecEnv
from rl_mind.envs import GridMap
from rl_mind.evaluation import Evaluator
from rl_mind.examples import dqn, ppo
from rl_mind.experiment import UsageError, parse_flags, standard_env
from rl_mind.nn import MaskedCategorical, RewardNormalizer
from tests.collect.test_native import Hashing, pool
from tests.collect.toys import Constant, Dice, Threshold
from tests.docs.pages import python_of
from tests.faults.scripts import command, files
from workspace import ROOT


def breakout(**options):
    importlib.import_module("ale_py")
    return gym.make_vec("ALE/Breakout-v5", 2, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: breakout(episodic_life=True),
        lambda: breakout(life_loss_info=True),
        lambda: breakout(life_loss_info=True, autoreset_mode="SameStep"),
        lambda: importlib.import_module("ale_py").AtariVectorEnv(
            "breakout", 2, life_loss_info=True
        ),
        lambda: pool("Breakout-v5", episodic_life=True),
    ],
)
def test_a_lost_life_ends_the_episode_but_not_the_game(make):
    with VecEnv.from_vector(make(), seed=0, same_step_reset=True, keep_dtype=True) as env:
        env.reset()
        lives = []
        while len(lives) < 6:
            before = env.step(torch.ones(2).long())
            if before.terminated[0]:
                lives.append(int(env.info["lives"][0]))
                assert before.next_obs[0].flatten(1).any(1).all()  # Four real frames.
    assert lives == [4, 3, 2, 1, 5, 4]


def test_an_episodic_life_that_cannot_be_mended_is_refused():
    envs = importlib.import_module("ale_py").AtariVectorEnv("breakout", 1, episodic_life=True)
    with (
        VecEnv.from_vector(envs, same_step_reset=True) as env,
        pytest.raises(ValueError, match="life_loss_info=True"),
    ):
        RolloutCollector(env, Constant(1)).collect(60)


def test_an_envpool_obeys_its_seeds():
    def starts(seed):
        return VecEnv.from_vector(pool(), seed=seed).reset().tolist()

    assert starts(3) == pool().reset()[0].tolist() == starts([4, 3])[::-1] != starts(7) == starts(7)
    evaluator = Evaluator(VecEnv.from_vector(pool()), 0, fixed_starts=True)
    assert len({tuple(evaluator.run(Hashing()).tolist()) for _ in range(4)}) == 1


@pytest.mark.parametrize("name", ["BreakoutNoFrameskip-v4", "ALE/Breakout-v5"])
def test_atari_is_preprocessed_and_an_actor_that_never_fires_still_ends_its_game(name):
    assert parse_flags(dqn.Config, args=["--env", name]).stacked_frames
    with standard_env(name, 2, [0]) as env:
        assert env.observation_space.shape == (4, 84, 84)
        assert Evaluator(env, 0, max_steps=400).evaluate(Constant(0)).lengths.max() < 400


class Giving(gym.Env):
    action_space = spaces.Discrete(1)

    def __init__(self, space, obs, reward=0.0, info=0):
        self.observation_space, self.outcome = space, (obs, reward, True, False, {"x": info})

    def reset(self, *, seed=None, options=None):
        return self.outcome[0], {}

    def step(self, action):
        return self.outcome


def box(dtype, high=2e9):
    return spaces.Box(0, high, (1,), dtype)


def stepped(*arguments, **options):
    env = VecEnv(lambda: Giving(*arguments), 1, **options).observe_info({"x": 0.0})
    return TransitionCollector(env, Constant(0)).collect(1)


TIME = np.array([1_700_000_001])


@pytest.mark.parametrize(
    "cast",
    [
        lambda: stepped(box(np.int64), TIME),
        lambda: stepped(spaces.Dict(t=box(np.int32)), {"t": TIME.astype(np.int32)}),
        lambda: stepped(box(np.float32), TIME),
        lambda: stepped(box(np.int8, 100), np.array([300])),
        lambda: stepped(box(np.float64, np.inf), np.array([1e39])),
        lambda: stepped(box(np.float32), np.float32([1]), 1e39),
        lambda: stepped(box(np.float32), np.float32([1]), 0.0, int(TIME[0])),
        lambda: Action(torch.zeros(1).half()).set_(slice(1), Action(torch.tensor([1e6]))),
        lambda: Action(torch.zeros(1).byte()).set_(slice(1), Action(torch.tensor([-1]).char())),
    ],
)
def test_a_cast_that_loses_a_value_is_refused(cast):
    with pytest.raises(ValueError, match="cannot"):
        cast()


def test_what_fits_passes():
    assert stepped(box(np.int64), TIME, keep_dtype=True).obs.value.item() == TIME[0]
    assert stepped(box(np.int64), np.array([2**30])).obs.value.item() == 2**30
    assert stepped(box(np.float64, np.inf), np.array([np.inf])).obs.value.item() == np.inf


@pytest.mark.parametrize("keep_dtype", [False, True])
@pytest.mark.parametrize(
    ("space", "pixel"),
    [
        (box(np.uint8, 255), 0.5),
        (box(np.uint8, 255), 256),
        (box(np.float32, 1), 128),
        (box(np.float32, 1), 128.0),
    ],
)
def test_demonstrations_on_another_scale_are_refused(space, pixel, keep_dtype):
    env = VecEnv(lambda: Giving(space, space.low), 1, keep_dtype=keep_dtype)
    obs, zero = torch.tensor([[pixel]]), torch.zeros(1)
    for now, then in [(obs, 0 * obs), (0 * obs, obs)]:
        steps = data.Transitions(now, Action(zero.long()), zero, then, zero.bool())
        data.save_dataset("shown", steps)
        with pytest.raises(UsageError, match="their observations"):
            load_demonstrations("shown", env)


@pytest.mark.filterwarnings("ignore:.*None")
def test_a_minari_dataset_with_a_mission_loads_without_it(monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    episode = minari.data_collector.EpisodeBuffer(
        observations={"x": np.float32([[1], [2]]), "mission": ["go", "go"]},
        actions=np.array([0]),
        rewards=[1.0],
        terminations=[True],
        truncations=[False],
    )
    space = spaces.Dict(x=box(np.float32), mission=spaces.Text(5))
    minari.create_dataset_from_buffers(
        "own-v0", [episode], observation_space=space, action_space=spaces.Discrete(1)
    )
    with pytest.warns(UserWarning, match="mission"):
        assert from_minari("own-v0")[0].all_obs.x.tolist() == [[1], [2]]


class DeadEnd(gym.Env):
    """Its last state has no legal action."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(3))
        return self.cell, {"action_mask": np.int8([1, 0, 1, 0, 0, 0])}

    def step(self, action):
        assert action in (0, 2)
        self.cell += 1
        mask = np.int8([1, 0, 1, 0, 0, 0]) * (self.cell < 3)
        return self.cell, 1.0, self.cell == 3, False, {"action_mask": mask}


def test_the_recipe_for_masks_has_finite_targets_at_a_dead_end():
    page = (ROOT / "docs/recipes.md").read_text("utf-8")
    recipe = python_of(page.partition("## Info and action masks")[2].partition("For a success")[0])
    names = {"torch": torch, "VecEnv": lambda _, *x, **y: VecEnv(DeadEnd, *x, **y)}
    exec(recipe, names)
    assert names["steps"].terminated.any() and (names["target"] == 1).all()


@pytest.mark.parametrize(
    "draw", [MaskedCategorical, lambda logits, mask: Categorical(logits=logits + mask.log())]
)
def test_a_masked_actor_passes_a_dead_end(draw):
    class Masked(Actor):
        def forward(self, obs):
            return Action(draw(torch.zeros(len(obs), 6), obs.info.action_mask).sample())

    env = VecEnv(DeadEnd, 4, 0).observe_info("action_mask")
    steps = TransitionCollector(env, Masked()).collect(12)
    assert not steps.next_obs.info.action_mask[steps.terminated].any() and steps.terminated.any()
    assert len(EpisodeCollector(env, Masked()).collect(8)) == 8
    assert Evaluator(env, 0).run(Masked()).min() >= 1


@pytest.mark.parametrize("flag", [2, 3], ids=["terminated", "truncated"])
def test_no_actor_is_shown_a_full_board(flag):
    class Board(gym.Env):
        observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(3)

        def reset(self, **options):
            super().reset(**options)
            self.cells = np.float32([0, *self.np_random.integers(2, size=2)])
            return self.cells.copy(), {}

        def step(self, action):
            self.cells[action] = 1
            return self.cells.copy(), 1.0, *(flag == x and self.cells.all() for x in (2, 3)), {}

    class Masked(Actor):
        def forward(self, obs):
            return Action(Categorical(logits=(1 - obs).log()).sample())

    assert TransitionCollector(VecEnv(Board, 4, 0), Masked()).collect(9).next_obs.all(1).any()
    assert len(Evaluator(VecEnv(Board, 8, 0), 0).run(Masked()).unique()) > 1  # Some had to wait.


def test_an_action_at_a_float64_bound_stays_inside_it():
    space = spaces.Box(0.7, np.inf, (1,), np.float64)
    assert action_converter(space, 2)(torch.tensor([[0.7], [2]])).tolist() == [[0.7], [2]]


def test_a_flag_that_the_environment_makes_idle_is_refused():
    with pytest.raises(SystemExit, match="--normalize has no effect"):
        command("train ppo --env MinAtar/Breakout-v1 --normalize")
    assert not files()


def test_discrete_sacs_loss_and_gradient_are_those_of_the_legal_actions():
    logits, q = torch.tensor([1.0, 5, 2], requires_grad=True), torch.tensor([1.0, 9, 3])
    mask = torch.tensor([True, False, True])
    both = (MaskedCategorical(logits, mask), q), (Categorical(logits=logits[mask]), q[mask])
    ours, plain = ((d.probs * (20 * d.logits - values)).sum() for d, values in both)
    assert_close(
        (ours, torch.autograd.grad(ours, logits)), (plain, torch.autograd.grad(plain, logits))
    )
    assert both[0][0].log_prob(torch.tensor(1)) == -torch.inf
    assert MaskedCategorical(logits, mask & False).entropy().isfinite()


@pytest.mark.parametrize(("usual", "rewards"), [(0.0, [1.0, 5.0]), (10.0, [10.0, 11.0])])
def test_scaled_rewards_keep_their_ratio(usual, rewards):
    reward, scaler = torch.full((1000, 2), usual), RewardNormalizer(0.99)
    reward[-1] = torch.tensor(rewards)
    scaler.update(reward, torch.ones(1000, 2, dtype=torch.bool))
    low, high = scaler(reward[-1]).tolist()
    assert high / low == pytest.approx(rewards[1] / rewards[0]) and high < 200


class Still(Dice):
    def reset(self, **options):
        return super().reset(**options)[0] * 0, {}

    def step(self, action):
        self.time += 1
        return np.zeros(2, np.float32), float(self.time), False, False, {}


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: [x[:2], x[6:]],
        lambda x: [x[:2, :1].clone(), x[6:, [0]]],
        lambda x: [data.Rollout.cat([x[:2], x[6:]])],
        lambda x: [x[torch.tensor([0, 1, 6, 7, 8, 9])]],
    ],
)
def test_a_gap_in_a_cut_rollout_is_seen(cut):
    rollout = RolloutCollector(VecEnv(Still, 1, 0, True), Threshold()).collect(10)
    accumulator, buffer, rewards = data.NStepAccumulator(3, 1), data.SequenceBuffer(20, 3), []
    for part in cut(rollout):
        rewards += accumulator.push(part).reward.tolist()
        buffer.add(part)
    assert rewards == [1 + 2, 2, 7 + 8 + 9, 8 + 9 + 10]
    assert buffer.rows().truncated.flatten().tolist() == [False, True] + [False] * 4
    whole = data.NStepAccumulator(3, 1)
    assert [len(whole.push(rollout[:2])), whole.push(rollout[2:4]).reward.tolist()] == [0, [6, 9]]


@pytest.mark.parametrize("move", ["step", "reset", "call"])
def test_a_collector_sees_a_move_of_one_copy(move):
    env = VecEnv("CartPole-v1", 2, 0, True)
    collector, copy = RolloutCollector(env, RandomActor(env.action_space)), env.gym_unwrapped[1]
    first, second = collector.collect(1), collector.collect(1)
    assert torch.equal(first.next_obs, second.obs)
    {"step": lambda: copy.step(0), "reset": copy.reset, "call": lambda: env.gym_env.call("reset")}[
        move
    ]()
    assert not torch.equal(second.next_obs[0, 0], collector.collect(1).obs[0, 0])


def test_a_metric_cannot_read_the_info_of_later_episodes():
    env = VecEnv(Dice, 4, 0)
    with pytest.raises(RuntimeError, match="info_keys"):
        Evaluator(env, 0, metrics=lambda _: {"time": env.info["time"].mean()}).evaluate(Threshold())
    assert env.info


@pytest.mark.parametrize(
    "flag", ["--reward-scale 0.05", "--reward_scale=0.05", "--reward-scale 0.051"]
)
def test_a_flag_is_obeyed_even_at_its_default(flag):
    config = parse_flags(ppo.Config, args=["--env", "MountainCar-v0", *flag.split()])
    assert not config.normalize_rewards and config.reward_scale == float(flag[15:])


@pytest.mark.parametrize(
    "line",
    [
        "ppo --normalize-rewards --reward-scale 0.05",
        "ppo --seeds 1 2 --seed 0",
        "q_learning --env FrozenLake-v1 --size 10",
        "drqn --env CartPole-v1 --scenario s2",
        "dqn --num-envs 1 --boldest-epsilon 0.5",
        "imitation --demonstrations shown --episodes 3",
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(line, capsys):
    with pytest.raises(SystemExit) as stop:
        command(f"train {line}")
    shown = f"{stop.value} {capsys.readouterr().err}"
    assert line.split()[-2] in shown and "Leave" in shown and not files()


@pytest.mark.parametrize("text", [" #G\nS. ", "S. \n #G", "S.\n #G", "\n    S.#\n     ..G"])
def test_spaces_that_may_be_floors_are_refused(text):
    with pytest.raises(ValueError, match="A space is no cell"):
        GridMap.from_text(text)


def test_an_indented_map_is_read():
    maps = {GridMap.from_text(x) for x in ("S.\n#G", "\n    S.\n    #G\n", "S.\n       #G")}
    assert len(maps) == 1
