"""Small real learners of every kind, to stop and resume."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import torch
from torch import nn

import rl_mind.envs  # noqa: F401
from rl_mind import checkpoint
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Actor, RecurrentActor, StochasticAction, TensorStruct
from rl_mind.data import NStepAccumulator, PrioritizedBuffer, ReplayBuffer, SequenceBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from tests.core.fingerprint import fingerprint

ITERATIONS = 5  # Before the save, and again after it.


@dataclass(frozen=True)
class Memory(TensorStruct):
    hidden: torch.Tensor


def features(obs):
    return obs.float().reshape(len(obs), -1)


class Head(nn.Linear):
    def __init__(self, env):
        super().__init__(8, env.action_dim if env.is_continuous else env.n_actions)
        self.continuous = env.is_continuous

    def sample(self, hidden):
        if self.continuous:
            noisy = self(hidden) + torch.randn(len(hidden), self.out_features)
            return StochasticAction(noisy.tanh(), -noisy.square().sum(-1))
        distribution = torch.distributions.Categorical(logits=self(hidden))
        value = distribution.sample()
        return StochasticAction(value, distribution.log_prob(value))


class Policy(Actor):
    def __init__(self, env, size):
        super().__init__()
        self.body, self.head = nn.Linear(size, 8), Head(env)

    def forward(self, obs):
        return self.head.sample(self.body(features(obs)).tanh())


class RecurrentPolicy(RecurrentActor):
    def __init__(self, env, size):
        super().__init__()
        self.body, self.head = nn.GRUCell(size, 8), Head(env)

    def initial_state(self, batch_size):
        return Memory(torch.zeros(batch_size, 8))

    def forward(self, obs, state):
        hidden = self.body(features(obs), state.hidden)
        return self.head.sample(hidden), Memory(hidden)


def learn(run, batch):
    """A step in which the weights come to depend on every field of the batch."""
    hidden = run["actor"].body(features(batch.obs) + features(batch.next_obs))
    errors = run["actor"].head(hidden).sum(-1) - batch.reward - batch.action.log_prob
    run["optimizer"].zero_grad()
    (errors - batch.terminated.float()).square().mean().backward()
    run["optimizer"].step()
    return errors


def off_policy(run):
    run["buffer"].add(run["collector"].collect(7))
    learn(run, run["buffer"].sample(16))


def on_policy(run):
    learn(run, run["collector"].collect(7).flatten())


def prioritized_n_step(run):
    run["buffer"].add(run["accumulator"].push(run["collector"].collect(7)))
    batch = run["buffer"].sample(16)
    run["buffer"].update_priorities(batch.ids, learn(run, batch.data) * batch.weights)


def sequences(run):
    run["buffer"].add(run["collector"].collect(7))
    learn(run, run["buffer"].sample(4).steps.flatten())


def episodes(run):
    for episode in run["collector"].collect(3):
        run["progress"]["returns"].append(episode.cumulated_reward)


# The buffers wrap around before the save.
KINDS = {
    off_policy: (TransitionCollector, lambda: {"buffer": ReplayBuffer(50)}),
    on_policy: (RolloutCollector, dict),
    episodes: (EpisodeCollector, dict),
    sequences: (RolloutCollector, lambda: {"buffer": SequenceBuffer(60, 3, burn_in=2)}),
    prioritized_n_step: (
        RolloutCollector,
        lambda: {
            "buffer": PrioritizedBuffer(50, generator=torch.Generator().manual_seed(1)),
            "accumulator": NStepAccumulator(3, 0.9),
        },
    ),
}


@dataclass(frozen=True)
class Scenario:
    iteration: object
    env_name: str
    options: dict
    policy: type = Policy

    def build(self, seed):
        seed_everything(seed)
        collector_class, extras = KINDS[self.iteration]
        # The save, at step 35, falls inside the second episode or a later one.
        options = {"max_episode_steps": 20} | self.options
        options.setdefault("same_step_reset", collector_class is RolloutCollector)
        make = functools.partial(VecEnv, self.env_name, 2, **options)
        env = make(seed=derive_seed(seed, "train"))
        size = 1 if env.observation_space.shape == () else env.observation_dim
        actor = self.policy(env, size)
        return extras() | {
            "actor": actor,
            "optimizer": torch.optim.Adam(actor.parameters(), 0.01),
            "collector": collector_class(env, actor),
            "evaluator": Evaluator(make(seed=derive_seed(seed, "eval")), every=30),
            "progress": {"iterations": 0, "returns": []},
        }

    def advance(self, run, iterations=ITERATIONS):
        for _ in range(iterations):
            self.iteration(run)
            run["progress"]["iterations"] += 1
            run["evaluator"].run_if_needed(run["collector"].steps, run["actor"])
        return run


def outcome(run):
    """What a user could observe of a run, its next steps included. Closes its environments."""
    collector, evaluator = run["collector"], run["evaluator"]
    seen = {name: obj for name, obj in run.items() if name not in ("collector", "evaluator")}
    seen |= {
        "steps": collector.steps,
        "next": collector.collect(3),
        "history": evaluator.history,
        "best": [evaluator.best_reward, evaluator.best_actor],
        "next evaluation": evaluator.run(run["actor"]),
    }
    collector.env.close()
    evaluator.env.close()
    return {name: fingerprint(value) for name, value in seen.items()} | {
        "generators": fingerprint(None, generators=True)
    }


SYNC, ASYNC = {"backend": "sync"}, {"backend": "async"}
STACKED = {"wrappers": [functools.partial(gymnasium.wrappers.FrameStackObservation, stack_size=3)]}
SCENARIOS = {
    "off-policy batched": Scenario(off_policy, "Pendulum-v1", {}),
    "off-policy sync": Scenario(off_policy, "CartPole-v1", SYNC),
    "off-policy async": Scenario(off_policy, "CartPole-v1", ASYNC),
    "awaiting a reset, batched": Scenario(off_policy, "Pendulum-v1", {"max_episode_steps": 35}),
    "awaiting a reset, sync": Scenario(off_policy, "Pendulum-v1", SYNC | {"max_episode_steps": 35}),
    "on-policy batched": Scenario(on_policy, "CartPole-v1", {}),
    "random transitions, batched": Scenario(on_policy, "FrozenLake-v1", {}),
    "random transitions, sync": Scenario(on_policy, "FrozenLake-v1", SYNC),
    "stacked frames": Scenario(on_policy, "CartPole-v1", STACKED),
    "episodes": Scenario(episodes, "CartPole-v1", {}),
    "prioritized n-step": Scenario(prioritized_n_step, "Acrobot-v1", {}),
    "recurrent on-policy": Scenario(on_policy, "GridWorld-OneHot-v0", {}, RecurrentPolicy),
    "recurrent off-policy": Scenario(off_policy, "CartPole-v1", SYNC, RecurrentPolicy),
    "recurrent sequences": Scenario(sequences, "CartPole-v1", {}, RecurrentPolicy),
    "LunarLander": Scenario(off_policy, "LunarLander-v3", {}),
    "LunarLander, wind, async": Scenario(
        on_policy, "LunarLander-v3", ASYNC | {"enable_wind": True}
    ),
    "Hopper": Scenario(off_policy, "Hopper-v5", {}),
    "Ant": Scenario(on_policy, "Ant-v5", {}),
}


def resume(scenario, path):
    run = scenario.build(seed=1)  # Another seed: all that matters must come from the file.
    try:
        checkpoint.load(path, **run)
    except checkpoint.CheckpointError as error:
        return str(error)
    return outcome(scenario.advance(run))


def resume_all(folder):
    """Resume each `<scenario>.ckpt` in `folder`, and print the outcomes as JSON."""
    paths = Path(folder).glob("*.ckpt")
    print(json.dumps({path.stem: resume(SCENARIOS[path.stem], path) for path in paths}))
