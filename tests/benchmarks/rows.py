"""What is measured, and against whom."""

from dataclasses import dataclass

OLD = "rl-mind 0.4.0"
# No rival, but the part of our time that no collector can save.
ACTOR = "(the actor alone)"
TENTH = "(rl-mind at a tenth of the size)"


@dataclass(frozen=True)
class Entry:
    """A workload, as `module.function`. Of several `variants` (arguments), the fastest counts."""

    name: str
    workload: str
    variants: tuple[dict, ...]
    floor: float = 0  # The command fails if the ratio of its time to ours is lower.


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: str
    ours: Entry
    rivals: tuple[Entry, ...]


def _row(key, title, unit, workload, arguments, peers=(), only_ours=None):
    ours = Entry("rl-mind", f"workloads.{workload}", (arguments | (only_ours or {}),))
    return Row(key, title, unit, ours, (Entry(OLD, ours.workload, (arguments,)), *peers))


def _peer(name, workload, *variants, floor=1):
    return Entry(name, f"peers.{workload}", variants, floor)


def _step(num_envs, floor):
    arguments = {"name": "CartPole-v1", "num_envs": num_envs}
    threads = [arguments | {"num_threads": n} for n in (0, 1)]  # 0 lets EnvPool choose.
    title = f"`VecEnv.step`, CartPole, {num_envs:,} environments"
    peer = _peer("EnvPool", "envpool_step", *threads, floor=floor)
    return _row(f"step-{num_envs}", title, "call", "step", arguments, [peer])


def _rollout(num_envs, n_steps):
    arguments = {"num_envs": num_envs, "n_steps": n_steps}
    title = f"`RolloutCollector`, {num_envs} environments"
    peers = [
        *(
            _peer(f"Stable-Baselines3, {policy}", "sb3_rollout", arguments | {"policy": policy})
            for policy in ("MlpPolicy", "our actor")
        ),
        _peer("Tianshou", "tianshou_rollout", arguments),
        _peer("TorchRL", "torchrl_rollout", arguments),
        Entry(ACTOR, "workloads.actor_alone", ({"num_envs": num_envs},)),
    ]
    return _row(f"rollout-{num_envs}", title, "vector step", "rollout", arguments, peers)


def _flat(key, title, unit, workload, arguments, name):
    """rl-mind against itself, with ten times the argument `name`."""
    larger = Entry("rl-mind", f"workloads.{workload}", (arguments | {name: 10 * arguments[name]},))
    return Row(key, title, unit, larger, (Entry(TENTH, larger.workload, (arguments,)),))


def _update(width, rows):
    ours, eager = (
        Entry(name, "workloads.td3_update", ({"width": width, "rows": rows, "is_captured": x},))
        for name, x in (("rl-mind", True), ("eager torch, fused Adam", False))
    )
    title = f"A captured TD3 update, {width}×{width}, {rows} rows"
    return Row(f"update-{width}", title, "call", ours, (eager,))


def _simulator(name):
    arguments = {"name": name, "num_envs": 64}
    task = name.split("-")[0]
    return _row(
        f"task-{task}", f"`VecEnv.step`, {task}, 64 environments", "call", "step", arguments
    )


_REPLAY = {"capacity": 100_000}
_WALKERS = {"name": "BipedalWalker-v3", "num_envs": 16}

ROWS = [
    _update(64, 128),
    _update(256, 256),
    _step(8, floor=1.5),
    _step(1024, floor=5),
    _rollout(8, 128),
    _rollout(256, 32),
    _row("episodes", "`EpisodeCollector`, 16 environments, 64 episodes", "step", "episodes", {}),
    _row("off-policy", "`add(collect(1))`, `sample(256)`, Pendulum", "call", "off_policy", {}),
    _row(
        "replay",
        "add 1 row, sample 256 of 100,000",
        "call",
        "replay",
        _REPLAY,
        [
            _peer("Stable-Baselines3", "sb3_replay", _REPLAY),
            _peer("Tianshou", "tianshou_replay", _REPLAY),
            *(
                _peer(f"TorchRL, {buffer}", "torchrl_replay", _REPLAY | {"buffer": buffer})
                for buffer in ("ReplayBuffer", "TensorDictReplayBuffer")
            ),
        ],
    ),
    _row("evaluator", "`Evaluator.run`, Pendulum, 10 environments", "call", "evaluate", {}),
    _row("soft-update", "`soft_update`", "call", "soft_update", {}),
    _row(
        "async",
        "`async`, BipedalWalker, 16 environments, 2 workers",
        "call",
        "step",
        _WALKERS,
        [_peer("AsyncVectorEnv", "gymnasium_async_step", _WALKERS, floor=0)],
        only_ours={"backend": "async", "num_workers": 2},
    ),
    _flat(
        "flat-rollout",
        "`RolloutCollector`, 8 environments, 1,280 steps",
        "vector step",
        "rollout",
        {"num_envs": 8, "n_steps": 128},
        "n_steps",
    ),
    _flat(
        "flat-replay", "add 1 row, sample 256 of 1,000,000", "call", "replay", _REPLAY, "capacity"
    ),
    *map(
        _simulator,
        [
            "Pendulum-v1",
            "Acrobot-v1",
            "MountainCar-v0",
            "MountainCarContinuous-v0",
            "FrozenLake-v1",
        ],
    ),
]
