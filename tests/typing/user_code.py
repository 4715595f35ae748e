"""Never run. A type checker must flag exactly the lines that end in `# wrong`."""

from dataclasses import dataclass
from typing import Generic, TypeVar, assert_type

from torch import Tensor

from rl_mind.actors import EpsilonGreedy, RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, ActionT, Actor, RecurrentActor, StochasticAction, TensorStruct
from rl_mind.data import (
    NStepAccumulator,
    PrioritizedBuffer,
    RecurrentRollout,
    ReplayBuffer,
    RingBuffer,
    Rollout,
    SequenceBuffer,
    Transitions,
    minibatches,
)
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.nn import RNNState

T = TypeVar("T")


@dataclass(frozen=True)
class Camera(TensorStruct):
    image: Tensor


class Plain(Actor[Action]):
    def forward(self, obs: Tensor) -> Action:
        return Action(obs)


class Sampling(Actor[StochasticAction]):
    temperature = 1.0

    def forward(self, obs: Tensor) -> StochasticAction:
        return StochasticAction(obs, obs)


class Looking(Actor[Action]):
    """Only its `forward` says what it observes."""

    def forward(self, obs: Camera) -> Action:
        return Action(obs.image)


class Mistaken(Actor[Action, Camera]):
    def forward(self, obs: Tensor) -> Action:  # wrong
        return Action(obs)


class OwnGeneric(Generic[ActionT, T]):
    """`ActionT` has no default, so a variable without one may follow it."""


def the_action_flows(env: VecEnv, obs: Tensor, actor: Actor[StochasticAction]) -> None:
    buffer = ReplayBuffer[StochasticAction](10)
    rollouts: RolloutCollector[StochasticAction] = RolloutCollector(env, actor)
    buffer.add(TransitionCollector(env, actor).collect(1))
    assert_type(actor(obs), StochasticAction)
    assert_type(buffer.sample(1).action, StochasticAction)
    assert_type(TransitionCollector(env, actor).collect(1)[:1].action, StochasticAction)
    assert_type(EpisodeCollector(env, actor).collect(1)[0].action, StochasticAction)
    assert_type(next(minibatches(rollouts.collect(1).flatten(), 1)).action, StochasticAction)


def no_log_prob_where_the_actor_has_none(env: VecEnv, obs: Tensor, actor: Actor[Action]) -> None:
    print(actor(obs).log_prob)  # wrong
    print(ReplayBuffer[Action](10).sample(1).action.log_prob)  # wrong
    print(TransitionCollector(env, actor).collect(1)[:1].action.log_prob)  # wrong
    print(EpisodeCollector(env, actor).collect(1)[0].action.log_prob)  # wrong
    print(RolloutCollector(env, actor).collect(1).flatten().action.log_prob)  # wrong
    explorer = EpsilonGreedy(Sampling(), 0, 2)
    print(TransitionCollector(env, explorer).collect(1).action.log_prob)  # wrong


def memory_flows(
    env: VecEnv,
    drawing: RecurrentActor[StochasticAction, RNNState],
    greedy: RecurrentActor[Action, RNNState],
) -> None:
    windows = SequenceBuffer[RecurrentRollout[StochasticAction, RNNState]](10, 2)
    windows.add(RolloutCollector(env, drawing).collect(1))
    windows.add(RolloutCollector(env, greedy).collect(1))  # wrong
    assert_type(windows.sample(1).steps.action, StochasticAction)
    assert_type(RolloutCollector(env, drawing).collect(1).state[0].hidden, Tensor)
    assert_type(TransitionCollector(env, drawing).collect(1).action, StochasticAction)
    print(TransitionCollector(env, greedy).collect(1).action.log_prob)  # wrong
    print(RolloutCollector(env, greedy).collect(1).action.log_prob)  # wrong
    print(RolloutCollector(env, Plain()).collect(1).state)  # wrong
    Evaluator[StochasticAction](env, 1).run(drawing)
    Evaluator(env, 1).run_if_needed(1, greedy)


def the_observation_flows(env: VecEnv, x: Tensor, declared: Actor[Action, Camera]) -> None:
    batch = Transitions(obs=Camera(x), action=Action(x), reward=x, next_obs=Camera(x), terminated=x)
    assert_type(batch.obs.image, Tensor)
    assert_type(TransitionCollector(env, declared).collect(1).next_obs, Camera)
    explorer = EpsilonGreedy(Looking(), 0, 2)
    assert_type(TransitionCollector(env, explorer).collect(1).obs, Camera)
    assert_type(RolloutCollector(env, Looking()).collect(1).flatten().obs, Camera)
    assert_type(EpisodeCollector(env, Looking()).collect(1)[0].all_obs, Camera)
    assert_type(TransitionCollector(env, Plain()).collect(1).obs, Tensor)
    assert_type(VecEnv[Camera]("id", 1).step(x).obs, Camera)
    assert_type(VecEnv("id", 1).reset(), Tensor)
    print(batch.obs.depth)  # wrong
    print(TransitionCollector(env, Plain()).collect(1).obs.image)  # wrong
    declared(x)  # wrong
    buffer = ReplayBuffer[Action, Camera](10)
    buffer.add(batch)
    buffer.add(TransitionCollector(env, RandomActor(env.action_space)).collect(1))
    assert_type(buffer.sample(1).obs, Camera)
    ReplayBuffer[Action](10).add(batch)  # wrong
    Evaluator(env, 1).run_if_needed(1, Looking())


def parameters_have_defaults(env: VecEnv, rollout: Rollout) -> None:
    replay, ring, evaluator = ReplayBuffer(10), RingBuffer(10), Evaluator(env, 1)
    prioritized, sequences = PrioritizedBuffer(10), SequenceBuffer(10, 2)
    accumulator = NStepAccumulator(3, 0.9)
    assert_type(replay.sample(1), Transitions[Action, Tensor])
    assert_type(ring.sample(1), Transitions[Action, Tensor])
    assert_type(prioritized.sample(1).data.obs, Tensor)
    assert_type(sequences.sample(1).steps.action, Action)
    assert_type(accumulator.push(rollout).obs, Tensor)
    assert_type(evaluator.run(Sampling()), Tensor)


def a_richer_action_will_do(env: VecEnv) -> None:
    ReplayBuffer[Action](10).add(TransitionCollector(env, Sampling()).collect(1))
    ReplayBuffer[StochasticAction](10).add(TransitionCollector(env, Plain()).collect(1))  # wrong
    collector = TransitionCollector(env, Plain())
    collector.actor = Sampling()
    print(collector.actor.parameters())
    Evaluator[StochasticAction](env, 1).run(Plain())  # wrong


def the_best_actor_has_a_type(env: VecEnv, obs: Tensor) -> None:
    any_actor, own = Evaluator[StochasticAction](env, 1), Evaluator[Action, Sampling](env, 1)
    any_actor.best_actor.act(obs)  # wrong
    assert any_actor.best_actor is not None and own.best_actor is not None
    assert_type(any_actor.best_actor.act(obs), Tensor)
    assert_type(any_actor.best_actor(obs), StochasticAction)
    assert_type(own.best_actor, Sampling)
    any_actor.best_actor.act(obs, obs)  # wrong
    own.run_if_needed(1, Plain())  # wrong
    any_actor.best_actor = 3  # wrong
