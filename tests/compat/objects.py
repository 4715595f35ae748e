"""One of each public object that pickles, in mid-use, and what it does next.

`store.py` runs this under a release, so it may use only what that release had.
"""

import dataclasses
import importlib
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rl_mind import actors, collectors, data, envs, evaluation, experiment, nn, rendering, stats
from rl_mind.batched import BatchedEnv, Draws, make_simulator
from rl_mind.core import Action, Actor, StochasticAction
from rl_mind.env import VecEnv
from tests.collect.toys import Dice, Mirror, OwnCounter, StepCounter, Threshold

NESTED = spaces.Dict(
    {
        "a-b": spaces.Discrete(3, start=2),
        "pair": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
        "parts": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])]),
    }
)
MAP = "S..#\n.#..\n...G"
GRID = {"h": 3, "w": 4, "n_colors": 2, "seed": 1}


class Linear(Actor):
    def __init__(self):
        super().__init__()
        self.net = nn.build_mlp([2, 3, 2], layer_norm=True)

    def forward(self, obs):
        return Action(self.net(obs))


class Drift(BatchedEnv):
    """A third party's simulator, whose hooks were renamed after its pickle was stored."""

    def __init__(self):
        super().__init__(Dice(), 3)
        self.x = np.zeros((3, 2), np.float32)

    def reset_copies(self, rows, options):
        self.x[rows] = self.random_draws.take(rows)[:, None]
        return self.x[rows]

    def step_copies(self, actions, waiting):
        self.x += 0.25 * actions[:, None]
        return self.x.copy(), np.ones(3), self.x[:, 0] > 1.5

    def get_state_arrays(self):
        return {"x": self.x}

    def set_state_arrays(self, state):
        self.x = state["x"]

    def copy_state_to(self, row, env):
        env.time = self.x[row, 0]


def step(env):
    actor = actors.RandomActor(env.action_space)
    return [env.step(actor(torch.zeros(env.num_envs)).value) for _ in range(15)]


def step_and_restore(env):
    before = step(env)
    env.load_state_dict(env.state_dict())
    return [before, step(env), len(env.gym_unwrapped), step(env), env.reset(), env.backend]


def vec_env(name, change=lambda env: None, **options):
    env = VecEnv(name, 3, 0, **options)
    env.reset()
    step(env)
    change(env)
    return env


def wrap(env):
    env.gym_env = gym.wrappers.vector.TransformReward(env.gym_env, np.negative)


def collector(kind, actor, same_step=True, size=3):
    made = kind(VecEnv(Dice, 4, 0, same_step), actor)
    made.collect(size)
    return made


def collect(collector):
    return [collector.collect(4), collector.collect(1), collector.steps]


def rollouts(actor_class=Threshold):
    source = collector(collectors.RolloutCollector, actor_class())
    return [source.collect(4) for _ in range(3)]


def filled(buffer, prepare=data.Rollout.flatten, actor_class=Threshold):
    for rollout in rollouts(actor_class)[:2]:
        buffer.add(prepare(rollout))
    buffer.sample(2)
    return buffer


def add_and_sample(buffer, prepare=data.Rollout.flatten, actor_class=Threshold):
    before = buffer.sample(5)
    buffer.add(prepare(rollouts(actor_class)[2]))
    buffer.load_state_dict(buffer.state_dict())
    return [before, buffer.sample(5), len(buffer)]


def as_transitions(rollout):
    flat = rollout.flatten()
    return data.Transitions(flat.obs, flat.action, flat.reward, flat.next_obs, flat.terminated)


def buffer_case(make, **how):
    return lambda: filled(make(), **how), partial(add_and_sample, **how)


def dict_buffer():
    env, buffer = VecEnv(Mirror, 2, 0, space=NESTED), data.ReplayBuffer(7)
    buffer.add(collectors.TransitionCollector(env, actors.RandomActor(NESTED)).collect(6))
    return buffer


def accumulator():
    made = data.NStepAccumulator[StochasticAction](3, 0.9)
    made.push(rollouts()[0])
    return made


def evaluator():
    made = evaluation.Evaluator[StochasticAction](VecEnv(Dice, 3, 0), 5, fixed_starts=True)
    made.run_if_needed(5, Threshold())
    return made


def evaluate(evaluator):
    evaluator.run_if_needed(10, Threshold())
    evaluator.load_state_dict(evaluator.state_dict())
    return [evaluator.history, evaluator.best_reward, evaluator.run(evaluator.best_actor)]


def gym_step(env, count=3):
    env.action_space.seed(0)
    return [env.step(env.action_space.sample())[:4] for _ in range(count)]


def gym_case(make):
    def build():
        env = make()
        env.reset(seed=0)
        gym_step(env, 1)
        return env

    return build, lambda env: [gym_step(env), env.reset()[0]]


def maze():
    importlib.import_module("rl_mind.mazemdp_env")
    return gym.make("MazeMDP-v0", kwargs={"width": 4, "height": 4, "ratio": 0.1, "seed": 0})


def draws():
    made = Draws(2, block=4)
    made.seed(0, 0), made.seed(1, 1), made.take(np.arange(2))
    return made


def sweep_results():
    run = experiment.Run("a", 0, {"lr": 0.1}, list(evaluator().history), 1.5, {"torch": "2"})
    return experiment.Results({"a": [run]}, [experiment.Failure("a", 1, "Traceback")])


def normalizer():
    made = nn.RunningNormalizer(2)
    made.update(torch.rand(9, 2))
    return made


def call(module):
    return module(torch.rand(4, 2))


def itself(value):
    return value


def trim(trimmer):
    return trimmer.trim([(time, b"") for time in range(9)])


SIMULATED = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "FrozenLake-v1"]
SIMULATED += ["MountainCarContinuous-v0", "CartPoleContinuous-v1"]
GRIDS = ["GridWorld-OneHot-v0", "GridWorld-MNIST-v0", "GridWorld-Tabular-v0"]
TRANSITIONS, ROLLOUTS = collectors.TransitionCollector, collectors.RolloutCollector

# By name: how to make the object, and how to use it.
CASES = {
    **{f"VecEnv {x}": (partial(vec_env, x), step_and_restore) for x in SIMULATED + GRIDS},
    "VecEnv unstarted": (lambda: VecEnv("CartPole-v1", 3, 0), lambda env: env.reset()),
    "VecEnv sync": (partial(vec_env, Dice, same_step_reset=True), step_and_restore),
    "VecEnv Dict": (partial(vec_env, Mirror, space=NESTED), step_and_restore),
    "VecEnv handed over": (
        partial(vec_env, "CartPole-v1", lambda env: env.gym_unwrapped),
        step_and_restore,
    ),
    "VecEnv wrapped": (partial(vec_env, "CartPole-v1", wrap), step),
    "gym_env": gym_case(lambda: VecEnv("Pendulum-v1", 2).gym_env),
    "EnvStep": (lambda: step(vec_env(Mirror, space=NESTED))[0], itself),
    "TransitionCollector": (partial(collector, TRANSITIONS, Threshold(), False), collect),
    "TransitionCollector recurrent": (
        partial(collector, TRANSITIONS, StepCounter(), False),
        collect,
    ),
    "TransitionCollector own env": (lambda: TRANSITIONS(OwnCounter(), _zeros), collect),
    "RolloutCollector": (partial(collector, ROLLOUTS, Threshold()), collect),
    **{
        f"RolloutCollector recurrent {size}": (
            partial(collector, ROLLOUTS, StepCounter(), size=size),
            collect,
        )
        for size in range(1, 5)
    },
    "EpisodeCollector": (partial(collector, collectors.EpisodeCollector, Threshold()), collect),
    "Episode": (lambda: collector(collectors.EpisodeCollector, Threshold()).collect(2), itself),
    "rollouts": (lambda: [rollouts(), rollouts(StepCounter)], itself),
    "ReplayBuffer": buffer_case(lambda: data.ReplayBuffer[Action](20), prepare=as_transitions),
    "ReplayBuffer Dict": (dict_buffer, lambda buffer: buffer.sample(4)),
    "RingBuffer": buffer_case(lambda: data.RingBuffer(40)),
    "PrioritizedBuffer": buffer_case(lambda: data.PrioritizedBuffer(20)),
    "SequenceBuffer": buffer_case(
        lambda: data.SequenceBuffer(40, 2, 1), prepare=itself, actor_class=StepCounter
    ),
    "PrioritizedBatch": (lambda: filled(data.PrioritizedBuffer(20)).sample(3), itself),
    "Sequences": (lambda: filled(data.SequenceBuffer(40, 2), itself).sample(3), itself),
    "NStepAccumulator": (accumulator, lambda accumulator: accumulator.push(rollouts()[1])),
    "NStepTransitions": (lambda: data.n_step_transitions(rollouts()[0], 2, 0.9), itself),
    "GaussianNoise": (lambda: actors.GaussianNoise(Linear(), 0.5, low=-1, high=[1, 2]), call),
    "EpsilonGreedy": (lambda: actors.EpsilonGreedy(Threshold(), 0.5, 2), call),
    "RecurrentEpsilonGreedy": (
        lambda: actors.RecurrentEpsilonGreedy(StepCounter(), 0.5, 2),
        lambda actor: actor(torch.rand(4, 2), actor.initial_state(4)),
    ),
    "RandomActor": (lambda: actors.RandomActor(NESTED), call),
    "EnsembleMLP": (lambda: nn.EnsembleMLP([2, 3, 1], 2, layer_norm=True), call),
    "RunningNormalizer": (normalizer, call),
    "RNNState": (lambda: nn.zero_state(torch.nn.LSTM(2, 2), 2), itself),
    "TanhGaussian": (
        lambda: nn.TanhGaussian(*torch.rand(2, 3, 1), low=1, high=3),
        lambda distribution: [distribution.mode, distribution.rsample_with_log_prob()],
    ),
    "MaskedCategorical": (
        lambda: nn.MaskedCategorical(torch.rand(3), torch.tensor([1, 0, 1])),
        lambda distribution: distribution.probs,
    ),
    "Evaluator": (evaluator, evaluate),
    "CriticBias": (lambda: evaluation.CriticBias(torch.rand(3), torch.rand(3)), itself),
    "actor_policy": (
        lambda: evaluation.actor_policy(StepCounter(), spaces.Discrete(2)),
        lambda policy: [policy(np.zeros(2)) for _ in range(3)],
    ),
    "Results": (sweep_results, lambda results: [dict(results), results.failures]),
    "Comparison": (
        lambda: stats.compare([1, 2, 3, 4, 6], [2, 4, 6, 8, 9]),
        lambda found: [str(found), found.a, found.b, found.difference, found.welch_p],
    ),
    "WindowTrimmer": (lambda: rendering.WindowTrimmer(3), trim),
    "DecimateTrimmer": (lambda: rendering.DecimateTrimmer(4), trim),
    "GridMap": (lambda: envs.GridMap.from_text(MAP).with_colors(2, 0), lambda x: x.to_text()),
    "GridRules": (lambda: envs.GridMap.from_text(MAP).rules(), lambda rules: rules.next_cell),
    **{f"make {x}": gym_case(partial(gym.make, x)) for x in [*GRIDS, "CartPoleContinuous-v1"]},
    **{f"make_vec {x}": gym_case(partial(gym.make_vec, x, 2)) for x in GRIDS},
    **{f"spec {x}": (partial(gym.spec, x), lambda s: gym.make_vec(s, 2).num_envs) for x in GRIDS},
    "VectorGridWorldEnv": gym_case(lambda: envs.VectorGridWorldEnv(**GRID)),
    "GymVectorGridWorldEnv": gym_case(lambda: envs.GymVectorGridWorldEnv(2, GRID)),
    "MazeMDPEnv": gym_case(maze),
    "simulator": gym_case(lambda: make_simulator("CliffWalking-v1", 2)),
    "BatchedEnv subclass": gym_case(Drift),
    "Draws": (draws, lambda draws: [draws.take(np.arange(2)) for _ in range(5)]),
}


def _zeros(obs):
    return Action(torch.zeros(len(obs)))


def made(name):
    torch.manual_seed(0)
    return CASES[name][0]()


def used(name, value):
    """What using `value` gives, as a flat list of numbers and strings."""
    torch.manual_seed(1)
    return list(_leaves(CASES[name][1](value)))


def _leaves(value):
    if dataclasses.is_dataclass(value):
        yield type(value).__name__
        names = [field.name for field in dataclasses.fields(value)]
        # Fields that are newer than the answers.
        newer = {"Run": ["stack", "test_return", "folder"], "EvalResult": ["lengths", "final_info"]}
        value = {
            x: getattr(value, x) for x in names if x not in newer.get(type(value).__name__, [])
        }
    if isinstance(value, dict):
        value = list(value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield float(value) if isinstance(value, int | float) else str(value)
