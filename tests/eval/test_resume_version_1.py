"""A checkpoint of format version 1, which every later release must open and carry on from.

The file was written by `write_fixture`. Never write it again: add a new one for a new version.
"""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rl_mind import checkpoint
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor, RecurrentActor
from rl_mind.data import NStepAccumulator, PrioritizedBuffer, ReplayBuffer, SequenceBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import seed_everything
from rl_mind.nn import RunningNormalizer
from tests.eval.resume_scenarios import Memory

FIXTURE = Path(__file__).parent / "fixtures" / "run-v1.ckpt"


class Table(Actor):
    def __init__(self):
        super().__init__()
        self.q = torch.nn.Parameter(torch.rand(16, 4))

    def forward(self, obs):
        return Action(self.q[obs].argmax(-1))


class Turning(RecurrentActor):
    def initial_state(self, batch_size):
        return Memory(torch.zeros(batch_size, dtype=torch.long))

    def forward(self, obs, state):
        return Action(state.hidden % 4), Memory(state.hidden + 1)


@dataclass
class Progress:
    updates: int = 0


def build(seed):
    # FrozenLake counts in integers, so that the run goes on the same way on any processor.
    def lake(backend, **options):
        return VecEnv("FrozenLake-v1", 2, seed, backend=backend, max_episode_steps=6, **options)

    seed_everything(seed)
    actor = Table()
    return {
        "actor": actor,
        "optimizer": torch.optim.Adam(actor.parameters(), 0.25),
        "normalizer": RunningNormalizer(1),
        "transitions": TransitionCollector(lake("sync"), actor),
        "rollouts": RolloutCollector(lake("batched", same_step_reset=True), Turning()),
        "episodes": EpisodeCollector(lake("sync"), actor),
        "env": lake("sync"),
        "evaluator": Evaluator(lake("batched"), every=1, metrics=lambda actor: {"seed": seed}),
        "replay": ReplayBuffer(12),
        "prioritized": PrioritizedBuffer(12, generator=torch.Generator().manual_seed(seed)),
        "accumulator": NStepAccumulator(2, 0.5),
        "sequences": SequenceBuffer(12, 2, burn_in=1),
        "torch_rng": torch.Generator().manual_seed(seed),
        "numpy_rng": np.random.default_rng(seed),
        "log_alpha": torch.zeros(1),
        "table": np.zeros(2),
        "progress": Progress(),
    }


def iterate(run):
    """Use every object once, and return what was seen."""
    run["progress"].updates += 1
    run["replay"].add(run["transitions"].collect(4))
    rollout = run["rollouts"].collect(4)
    run["sequences"].add(rollout)
    run["prioritized"].add(run["accumulator"].push(rollout))
    batch, drawn = run["replay"].sample(8), run["prioritized"].sample(8)
    run["prioritized"].update_priorities(drawn.ids, drawn.data.obs + 1.0)
    run["normalizer"].update(batch.obs[:, None].float())
    run["optimizer"].zero_grad()
    run["actor"].q[batch.obs, batch.action.value].sum().backward()
    run["optimizer"].step()
    run["evaluator"].run_if_needed(run["transitions"].steps, run["actor"])
    run["log_alpha"] += torch.randint(9, (1,), generator=run["torch_rng"])
    run["table"] += run["numpy_rng"].random(2)
    return {
        "counts": [run["progress"].updates, run["transitions"].steps, run["rollouts"].steps],
        "replay": batch.next_obs,
        "prioritized": torch.stack([drawn.ids, drawn.weights, drawn.data.next_obs]),
        "sequences": run["sequences"].sample(3).steps.action.value,
        "episodes": run["episodes"].collect(1)[0].obs,
        "env": run["env"].step(torch.tensor([1, 2])).obs,
        "weights": run["actor"].q.detach().clone(),
        "best": run["evaluator"].best_actor.q.detach(),
        "history": [[r.step, r.mean, r.metrics["seed"]] for r in run["evaluator"].history[:2]],
        "normalized": run["normalizer"](torch.ones(1, 1)),
        "own": [run["log_alpha"].item(), *run["table"].tolist()],
        "global": [random.random(), np.random.rand()],  # noqa: NPY002
    }


def write_fixture():
    run = build(seed=0)
    run["env"].reset()
    iterate(run), iterate(run)
    checkpoint.save(FIXTURE, **run)
    expected = iterate(run)
    checkpoint.load(FIXTURE, **run)
    checkpoint.save(FIXTURE, **run, expected=expected)


def test_the_version_1_file_opens_and_carries_on_as_its_writer_did():
    run, expected = build(seed=1), {}
    checkpoint.load(FIXTURE, **run, expected=expected)
    assert run["progress"] == Progress(updates=2)
    assert (run["rollouts"].steps, len(run["replay"]), len(run["sequences"])) == (16, 12, 12)
    torch.testing.assert_close(iterate(run), expected)


def test_numpy_opens_it():
    with np.load(FIXTURE) as archive:
        assert archive["arrays/0.npy"].shape == (16, 4)
