"""`Setup`: all that an algorithm's file would otherwise repeat."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor, nn

from rl_mind._common import UsageError, require
from rl_mind._shared_core import AnyActor, is_image
from rl_mind.capturing import capture
from rl_mind.core import Action, Actor
from rl_mind.data import FrameStore, ReplayBuffer, Transitions, sample_mixed
from rl_mind.datasets import load_demonstrations
from rl_mind.env import VecEnv
from rl_mind.evaluation import StackedEvaluator
from rl_mind.stacking import Stack

from . import _standard
from ._config import EnvConfig, NetworkConfig
from ._program import playable_script
from ._result import TEST_EPISODES
from ._run import TrainingRun
from ._spaces import SpaceKinds, require_spaces

P = ParamSpec("P")
ModuleT = TypeVar("ModuleT", bound=nn.Module)
ResultT = TypeVar("ResultT")
QValue = Callable[[Tensor, Tensor], Tensor]


class Setup(Stack):
    """The seeds, the device and the environments of a run, made from its config.

    It is also the `Stack` of the config's seeds, so a program that builds its networks and buffers
    through it can train `--seeds 10` at once. With one seed, those methods are the plain ones.

    Args:
        config: The run's settings.
        make_env: Your file's own `make_env(config, num_envs, use)`, if its task needs one.
        observations: The kinds of space that the algorithm takes, as for `require_spaces`.
        actions: The same for its actions.

    Attributes:
        env: The parallel environments to train in.
    """

    def __init__(
        self,
        config: EnvConfig,
        make_env: Callable[[Any, int, str], VecEnv[Any]] = _standard.make_env,
        *,
        observations: SpaceKinds = ("box", "multi-discrete", "dict"),
        actions: SpaceKinds = ("discrete", "multi-discrete", "box", "dict"),
    ) -> None:
        super().__init__(_standard.seeds_of(config))
        self._config, self._make_env = config, make_env
        self.env = make_env(config, config.num_envs, "train")
        require_spaces(self.env, observations=observations, actions=actions)
        if isinstance(config, NetworkConfig):  # Any optimiser would import it, but more slowly.
            require("torch._dynamo", "An optimiser")

    def module(self, build: Callable[P, ModuleT], /, *args: P.args, **kwargs: P.kwargs) -> ModuleT:
        """The network `build(*args, **kwargs)`, for each seed, on the run's device."""
        return super().module(build, *args, **kwargs).to(self.env.device)

    def parameter(self, value: Tensor) -> Tensor:
        """As `Stack.parameter`, on the run's device."""
        return super().parameter(value.to(self.env.device))

    def capture(self, update: Callable[P, ResultT]) -> Callable[P, ResultT]:
        """`rl_mind.capture(update)` if the run is on the CPU, where that helps. Else `update`."""
        return capture(update) if torch.device(self.env.device).type == "cpu" else update

    def for_each_seed(self, rows: Tensor) -> Tensor:
        """`rows` `[N, ...]` as a batch in which each seed has them all."""
        return rows.repeat_interleave(len(self), 0)

    def frame_store(self, capacity: int) -> FrameStore:
        """A `FrameStore` for `capacity` steps of each seed, if `env` gives frame stacks."""
        space = self.env.observation_space
        if not (is_image(space) and space.shape and space.dtype in ("uint8", "bool")):
            raise UsageError(f"--stacked-frames needs stacks of uint8 frames, not {space}.")
        return FrameStore(len(self) * capacity, n_stack=space.shape[0])

    def sampler(
        self, buffer: ReplayBuffer, demonstrations: str | None
    ) -> Callable[[int], Transitions]:
        """`buffer.sample`, but with half of each batch from `demonstrations`, if there are any.

        They are a dataset's file or a Minari id. Sampling them apart follows Ball et al. (2023).
        """
        if not demonstrations:
            return buffer.sample
        steps = load_demonstrations(demonstrations, self.env)
        shown = self.buffer(ReplayBuffer(len(steps)))
        shown.add(steps.map(self.for_each_seed))
        return partial(sample_mixed, shown, buffer)

    def run(
        self,
        actor: AnyActor[Action, Any],
        collector: object,
        *,
        q_value: QValue | None = None,
        **state: object,
    ) -> TrainingRun:
        """The `TrainingRun` of `actor`, with an evaluator and environments of its own.

        Its checkpoints hold the calling function's networks, optimisers and buffers, under the
        names of their variables, and whatever else the loop changes.

        Args:
            actor: The actor to evaluate.
            collector: It counts the run's steps, and its episodes are logged.
            q_value: The critic's values `[N]` of the environment's own observations and actions.
                `rl-mind check` judges them. If the config's `measure_bias` is set, each evaluation
                has their `critic_bias` as the metric `bias`.
            **state: More to save by name, as for `TrainingRun`.
        """
        config, caller = self._config, sys._getframe(1)
        script = playable_script(config, actor, caller.f_globals)
        if script and script.get("make_env", _standard.make_env) is not self._make_env:
            raise UsageError(
                f"{script['__file__']} would play this run in another environment than it trains "
                "in. Name your function make_env there, and call Setup(config, make_env)."
            )

        def bias(actor: AnyActor[Action, Any]) -> dict[str, list[float]]:
            assert q_value is not None
            biases = evaluator.critic_bias(actor, q_value, vars(config)["gamma"])
            return {"bias": [each.mean for each in biases]}

        metrics = bias if q_value and getattr(config, "measure_bias", False) else None
        env = self._make_env(config, config.eval_episodes, "eval")
        evaluator = StackedEvaluator(
            self, env, config.eval_every, metrics=metrics, ties="latest", cut=True
        )
        state["collector"] = collector
        if caller.f_locals is not caller.f_globals:  # A notebook's globals hold much else.
            state = _trained_among(caller.f_locals, actor, state) | state
        run = TrainingRun(config.algorithm, config, evaluator, actor, **state)
        run.make_test_env = partial(self._make_env, config, TEST_EPISODES, "test")
        run.value = (lambda obs: q_value(obs, cast(Actor, actor).act(obs))) if q_value else None
        return run


def _trained_among(
    variables: Mapping[str, object], actor: object, named: Mapping[str, object]
) -> dict[str, object]:
    """The networks, optimisers, buffers and learnt tensors that the run does not have yet."""
    found: dict[str, object] = {}
    for name, value in variables.items():
        is_weight = isinstance(value, Tensor) and value.is_leaf and value.requires_grad
        has_state = hasattr(type(value), "load_state_dict") and not isinstance(value, VecEnv)
        parts = value.modules() if isinstance(value, nn.Module) else [value]
        held = [*named.values(), *found.values()]
        is_new = all(x is not actor for x in parts) and all(value is not x for x in held)
        if (is_weight or has_state) and is_new and name not in ("actor", "evaluator", "progress"):
            found[name] = value
    return found
