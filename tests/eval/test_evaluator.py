import random
import threading
from types import SimpleNamespace
from typing import Generic, TypeVar

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, ActionT, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.collect.toys import Constant, Counter, Dice, OwnCounter, StepCounter


class Scripted(Evaluator):
    """Its returns are the actor's weight."""

    def run(self, actor):
        return actor.weight.detach().flatten()


def weighing(*values):
    actor = nn.Linear(len(values), 1)
    actor.weight.data = torch.tensor([values])
    return actor


class Noisy(Actor):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))

    def forward(self, obs):
        return Action(self.net(obs).argmax(-1))


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize("recurrent", [False, True])
def test_run_gives_each_copys_first_episode(same_step, recurrent):
    expected = []
    for seed in range(5):
        env, total, ended = Dice(), 0.0, False
        env.reset(seed=seed)
        while not ended:
            _, reward, *flags, _ = env.step(env.time % 2 if recurrent else 1)
            total, ended = total + reward, any(flags)
        expected.append(total)
    actor = StepCounter() if recurrent else Constant(1)
    returns = Evaluator(VecEnv(Dice, 5, 0, same_step), 1).run(actor)
    torch.testing.assert_close(returns, torch.tensor(expected))


def test_schedule_history_best_copy_and_log(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        evaluator = Scripted(OwnCounter(), 10, writer=writer, metrics=lambda actor: {"size": 7})
        actor = weighing(0.0)
        for steps, weight in [
            (0, 9),
            (9, 9),
            (12, 1),
            (21, 9),
            (22, 3),
            (32, 3),
            (np.int64(50), 2),
        ]:
            actor.weight.data.fill_(weight)
            evaluator.run_if_needed(steps, actor)
    seen = [(x.step, x.mean, x.is_best) for x in evaluator.history]
    assert seen == [(12, 1, True), (22, 3, True), (32, 3, False), (50, 2, False)]
    assert evaluator.best_reward == evaluator.best_actor.weight.item() == 3
    log = EventAccumulator(str(tmp_path)).Reload()
    assert [(x.step, x.value) for x in log.Scalars("eval/reward")] == [x[:2] for x in seen]
    assert log.Scalars("eval/size")[0].value == evaluator.history[0].metrics["size"] == 7
    assert evaluator.history._repr_html_().count("<tr>") == 5


def test_the_score_picks_the_best_actor():
    evaluator = Scripted(OwnCounter(), 0, score=lambda result: result.rewards.min())
    for actor in (weighing(0.0, 10.0), weighing(2.0, 2.0), weighing(1.0, 99.0)):
        evaluator.run_if_needed(0, actor)
    assert [result.is_best for result in evaluator.history] == [True, True, False]
    assert evaluator.best_reward == 2


def test_dropout_and_batch_norm_are_off_and_each_mode_comes_back():
    actor, evaluator = Noisy(), Evaluator(VecEnv("CartPole-v1", 8), 1, fixed_starts=True)
    actor.net[0].eval()
    assert torch.equal(evaluator.run(actor), evaluator.run(actor))
    assert actor.net[1].num_batches_tracked == 0
    assert [module.training for module in actor.modules()] == [True, True, False, True, True, True]


def test_an_overridden_train_and_a_duck_typed_actor_get_their_modes_too():
    class Moody(Constant):
        def train(self, mode=True):
            self.explores = mode
            return super().train(mode)

    class Duck:
        net = None

        def act(self, obs):
            assert not self.net.explores
            return self.net.act(obs)

    duck = Duck()
    duck.net = Moody(0.0)
    Evaluator(OwnCounter(), 1).run(duck)
    assert duck.net.explores


def test_fixed_starts_refuse_the_training_env():
    env = VecEnv(Dice, 2, 0)
    collector = TransitionCollector(env, Constant(0))
    collector.collect(1)
    with pytest.raises(ValueError, match="of its own"):
        Evaluator(env, 1, fixed_starts=True).run(collector.actor)


def test_a_sampling_actor_moves_no_generator_yet_varies_between_runs():
    class Sampler(Actor):
        def forward(self, obs):
            self.drawn = (torch.rand(1).item(), np.random.random(), random.random())  # noqa: NPY002
            return Action(torch.zeros(1))

    def draws(evaluations):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)  # noqa: NPY002
        actor, evaluator, seen = Sampler(), Evaluator(OwnCounter(), 1), set()
        for _ in range(evaluations):
            evaluator.run(actor)
            seen.update(actor.drawn)
        assert len(seen) == 3 * evaluations
        actor(None)
        return actor.drawn

    assert draws(3) == draws(0)


def test_fixed_starts_are_the_envs_own_first_ones():
    def runs(**options):
        evaluator = Evaluator(VecEnv(Dice, 6, 3), 1, **options)
        return [evaluator.run(Constant(0)).tolist() for _ in range(2)]

    first, second = runs()
    assert first != second
    assert runs(fixed_starts=True) == [first, first]
    with pytest.raises(TypeError, match="seed argument"):
        Evaluator(OwnCounter(), 1, fixed_starts=True)


def test_long_episodes_do_not_drift():
    env = VecEnv(Counter, 1, length=10_000, reward=0.1)
    assert Evaluator(env, 1).run(Constant(0.0)).item() == 1000


def test_nan_is_reported_with_its_place():
    env = VecEnv(Counter, 3)
    env.gym_unwrapped[2].reward = float("nan")
    with pytest.raises(ValueError, match=r"sub-environment 2 .* nan at step 1"):
        Evaluator(env, 1).run(Constant(0.0))
    with pytest.raises(ValueError, match="step 5 scored NaN"):
        Scripted(env, 1).run_if_needed(5, weighing(float("nan")))


def test_an_idle_actor_stops_at_the_cap_and_gets_its_mode_back():
    actor = Constant(3)
    with pytest.raises(RuntimeError, match=r"after 200 steps.*max_episode_steps"):
        Evaluator(VecEnv("CliffWalking-v1", 1), 1, max_steps=200).run(actor)
    assert actor.training


def test_the_best_actor_is_kept_whole_or_not_at_all():
    evaluator, actor = Scripted(OwnCounter(), 1), weighing(1.0)
    actor.cache = {"last": actor.weight * 2}
    evaluator.run_if_needed(1, actor)
    assert evaluator.best_actor.cache["last"].grad_fn is None
    better = weighing(5.0)
    better.lock = threading.Lock()
    with pytest.raises(TypeError, match="deep copy of the best actor"):
        evaluator.run_if_needed(2, better)
    assert (evaluator.best_reward, evaluator.best_actor.weight.item(), len(evaluator.history)) == (
        1,
        1,
        1,
    )


def test_a_restored_evaluator_rebuilds_its_best_actor():
    evaluator, twin = Scripted(VecEnv(Dice, 1), 10), Scripted(VecEnv(Dice, 1), 10)
    best = weighing(4.0)
    best.table = torch.ones(2)
    evaluator.run_if_needed(10, best)
    twin.load_state_dict(evaluator.state_dict())
    with pytest.raises(RuntimeError, match="weights only"):
        _ = twin.best_actor
    assert twin.run_if_needed(19, weighing(0.0)) is None
    assert twin.best_actor.weight.item() == twin.history[0].mean == twin.best_reward == 4
    assert twin.best_actor.table.tolist() == [1, 1]


@pytest.mark.parametrize(("ties", "best"), [("earliest", [True, False]), ("latest", [True, True])])
def test_ties_go_to_the_earliest_or_the_latest_actor(ties, best):
    evaluator = Evaluator(VecEnv(Counter, 1), every=1, ties=ties)
    actors = [Constant(0.25), Constant(0.5)]
    assert [evaluator.run_if_needed(n, x).is_best for n, x in enumerate(actors, 1)] == best
    assert evaluator.best_actor.value == actors[best[1]].value
    with pytest.raises(ValueError, match="ties must be"):
        Evaluator(evaluator.env, every=1, ties="last")


def test_generic_subclasses_need_name_only_the_action():
    own = TypeVar("own")

    class Mine(Evaluator[ActionT], Generic[ActionT, own]):
        pass

    assert Mine.__parameters__ == (ActionT, own)


def test_a_users_environment_may_give_arrays():
    flags = {"terminated": np.zeros(1), "truncated": np.ones(1)}
    step = SimpleNamespace(obs=None, reward=np.full(1, 3.0), **flags)
    env = SimpleNamespace(num_envs=1, reset=lambda: torch.zeros(1), step=lambda actions: step)
    assert Evaluator(env, 1).run(Constant(0)).tolist() == [3]


def test_an_endless_episode_can_be_cut_with_a_warning():
    evaluator = Evaluator(VecEnv("CliffWalking-v1", 2), 0, max_steps=50, cut=True)
    with pytest.warns(UserWarning, match="after 50 steps are cut"):
        assert evaluator.run_if_needed(1, Constant(3)).rewards.tolist() == [-50, -50]
