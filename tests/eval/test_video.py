import itertools
import os
import random
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor, RecurrentActor, TensorStruct, make_struct
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, actor_policy, record_video
from rl_mind.rendering import RenderWidget, WindowTrimmer, decode_frame, rollout_frames

BOX, TWO = spaces.Box(-1, 1, (2,), np.float64), spaces.Discrete(2)
PIXELS = spaces.Box(0, 255, (2, 2), np.uint8)


class Lamp(gym.Env):
    """Shows `start + 40 * step` as a shade of grey, and logs what it gives and gets."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode=None, seen=BOX, moves=TWO, steps=3, log=None):
        self.render_mode, self.steps, self.log = render_mode, steps, [] if log is None else log
        self.observation_space, self.action_space = seen, moves

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.start = 0, seed or 0
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.log.append(action)
        self.time += 1
        return self.observation_space.sample(), 1.0, self.time == self.steps, False, {}

    def render(self):
        return np.full((17, 31, 3), (self.start + 40 * self.time) % 256, np.uint8)

    def close(self):
        self.log.append("closed")


class Scripted(Actor[Action]):
    def __init__(self, choose=lambda obs: torch.zeros(len(obs), dtype=torch.long)):
        super().__init__()
        self.choose = choose

    def forward(self, obs):
        raise AssertionError("videos use act")

    def act(self, obs):
        return self.choose(obs)


@dataclass(frozen=True)
class Count(TensorStruct):
    steps: torch.Tensor


class Counter(RecurrentActor[Action, Count]):
    def initial_state(self, batch_size):
        return Count(torch.zeros(batch_size, dtype=torch.long))

    def forward(self, obs, state):
        return Action(state.steps), Count(state.steps + 1)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def watch(path):
    """A video's description, and its frames `[N, H, W, 3]`."""
    meta, *frames = imageio_ffmpeg.read_frames(str(path))
    return meta, np.frombuffer(b"".join(frames), np.uint8).reshape(-1, *meta["size"][::-1], 3)


def shades(path):
    return pytest.approx(watch(path)[1][:, 4, 4, 0].tolist(), abs=3)


def plain(value):
    if isinstance(value, TensorStruct):
        return type(value), {key: plain(part) for key, part in vars(value).items()}
    return value.dtype, value.tolist()


def evaluated(env, actor=None, run_dir=None):
    evaluator = Evaluator(env, 1, run_dir)
    evaluator.run_if_needed(1, actor or Scripted())
    return evaluator


def test_a_video_is_playable_h264_with_every_frame_in_order():
    log = []
    path = record_video(Scripted(), Lamp, "a b/-c", reset_seed=np.int64(20), log=log)
    assert path == Path("a b/-c/rl-video-episode-0.mp4")
    meta, _ = watch(path)
    assert (meta["codec"], meta["pix_fmt"][:7]) == ("h264", "yuv420p")
    assert (meta["fps"], meta["size"]) == (4, (32, 18))
    assert shades(path) == [20, 60, 100, 140]
    assert log == [0, 0, 0, "closed"]


def test_a_q_table_on_a_real_environment_gives_its_real_frames():
    table = torch.eye(4)[[1, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 2, 2, 0]]
    actor = Scripted(lambda obs: table[obs].argmax(-1))
    path = record_video(actor, "FrozenLake-v1", "v", is_slippery=False, render_mode="ansi", fps=9)
    policy = actor_policy(actor, spaces.Discrete(4))
    history = rollout_frames("FrozenLake-v1", policy, is_slippery=False)
    meta, frames = watch(path)
    assert (meta["fps"], len(frames), len(history)) == (9, 7, 7)
    expected = np.stack([decode_frame(data) for _, data in history]).astype(int)
    errors = np.abs(frames[:, None] - expected).mean(axis=(2, 3, 4))
    assert errors.argmin(axis=1).tolist() == list(range(7))
    assert errors.diagonal().max() < 4


def test_videos_are_never_overwritten():
    first = record_video(Scripted(), Lamp, "v")
    before = first.read_bytes()
    second = record_video(Scripted(), Lamp, "v", steps=1)
    assert (second.name, first.read_bytes()) == ("rl-video-episode-1.mp4", before)


@pytest.mark.parametrize("keep_dtype", [False, True])
@pytest.mark.parametrize(
    ("space", "inferable"),
    [
        (BOX, True),
        (PIXELS, True),
        (spaces.Discrete(5), True),
        (spaces.MultiBinary(3), True),
        (spaces.MultiDiscrete([3, 4]), True),
        (spaces.Tuple([spaces.Discrete(9), TWO]), True),
        (spaces.Dict({"a-b": BOX, "class": spaces.Tuple([PIXELS, TWO])}), True),
        (spaces.Discrete(3, start=-7), False),
        (spaces.Dict({"k": spaces.MultiDiscrete([3, 4], start=[-1, 5])}), False),
    ],
    ids=str,
)
def test_the_actor_sees_what_a_vec_env_gives_it(space, inferable, keep_dtype):
    expected = plain(VecEnv(Lamp, 1, seen=space, keep_dtype=keep_dtype).reset())
    seen = []
    actor = Scripted(lambda obs: seen.append(plain(obs)) or torch.tensor([1]))
    for known in [space, None][: 1 + inferable]:
        policy = actor_policy(actor, TWO, observation_space=known, keep_dtype=keep_dtype)
        action = policy(Lamp(seen=space).reset()[0])
        assert (action, type(action), seen.pop()) == (1, int, expected)


@pytest.mark.parametrize(
    ("space", "chosen", "expected"),
    [
        (spaces.Discrete(3, start=-1), torch.tensor([0]), -1),
        (BOX, torch.tensor([[0.5, -0.25]]), np.array([0.5, -0.25])),
        (spaces.MultiDiscrete([3, 4], start=[1, 0]), torch.tensor([[2, 3]]), np.array([3, 3])),
        (spaces.Tuple([TWO, TWO]), torch.tensor([[1, 0]]), (1, 0)),
        (
            spaces.Dict({"go": TWO, "aim": BOX}),
            make_struct({"go": torch.tensor([1]), "aim": torch.zeros(1, 2)}),
            {"go": 1, "aim": np.zeros(2)},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_environment_gets_an_action_of_its_space(space, chosen, expected):
    action = actor_policy(Scripted(lambda obs: chosen), space)(np.zeros(2))
    np.testing.assert_equal(action, expected)
    assert action in space


def test_videos_know_the_spaces_offsets_and_dtypes():
    seen, log = [], []
    space = spaces.Dict({"cell": spaces.Discrete(1, start=5), "pixels": PIXELS})

    def choose(obs):
        seen.append((obs.cell.tolist(), obs.pixels.dtype))
        return obs.cell

    settings = {"seen": space, "moves": spaces.Discrete(3, start=-1), "steps": 1, "log": log}
    record_video(Scripted(choose), Lamp, "v", keep_dtype=True, **settings)
    evaluated(VecEnv(Lamp, 1, keep_dtype=True, **settings), Scripted(choose)).visualize_best()
    assert seen == [([0], torch.uint8)] * 3
    assert [action for action in log if action != "closed"] == [-1] * 3


def test_actor_and_environment_share_no_memory():
    own, obs = torch.full((1, 2), 0.5, dtype=torch.float64), np.ones(2, np.float32)
    actor_policy(Scripted(lambda obs: (obs.zero_(), own)[1]), BOX)(obs)[:] = 9
    assert (own.tolist(), obs.tolist()) == ([[0.5, 0.5]], [1, 1])


def test_a_text_observation_is_named():
    with pytest.raises(TypeError, match=r"mission.*FilterObservation"):
        actor_policy(Scripted(), TWO)({"image": np.zeros(2), "mission": "go"})


def test_a_recurrent_state_is_carried_and_cleared_at_each_episode():
    log, moves = [], spaces.Discrete(9)
    record_video(Counter(), Lamp, "v", moves=moves, log=log)
    policy = actor_policy(Counter(), moves)
    for _ in range(2):
        rollout_frames(Lamp, policy, moves=moves, log=log)
    assert log == [0, 1, 2, "closed"] * 3


def test_recording_leaves_no_trace_on_the_actor_or_the_generators():
    norm, frozen, draws = torch.nn.BatchNorm1d(2), torch.nn.Dropout().eval(), []

    def choose(obs):
        draws.append(torch.rand(()).item())
        assert not (norm.training or norm(obs).requires_grad)
        return torch.tensor([0])

    def noisy(env):
        noise = (random.random, np.random.random, lambda: torch.rand(()).item())
        return gym.wrappers.TransformReward(env, lambda _: sum(draw() for draw in noise))

    def generators():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002

    actor = Scripted(choose)
    actor.parts = torch.nn.ModuleList([norm, frozen])
    before = generators()
    record_video(actor, Lamp, "v", [noisy])
    assert len(set(draws)) == 3
    policy = actor_policy(actor, TWO)
    assert [policy(np.ones(2)) for _ in range(3)] == [0, 0, 0]
    assert len(set(draws[3:])) == 3
    np.testing.assert_equal(generators(), before)
    assert (norm.training, frozen.training, norm.num_batches_tracked) == (True, False, 0)


def test_an_endless_episode_is_cut(monkeypatch):
    monkeypatch.setattr("rl_mind.rendering._episode.ENDLESS_AFTER", 4)
    with pytest.warns(UserWarning, match="max_episode_steps"):
        path = record_video(Scripted(), Lamp, "v", steps=None)
    assert shades(path) == [0, 40, 80, 120, 160]


def test_a_failure_leaves_no_file_and_closes_the_environment():
    log, actions = [], itertools.count()
    with pytest.raises(ValueError, match="from 0 to 1"):
        record_video(Scripted(lambda obs: torch.tensor([next(actions)])), Lamp, "v", log=log)
    assert log == [0, 1, "closed"]

    class Growing(Lamp):
        def render(self):
            return np.zeros((4 + self.time, 4, 3), np.uint8)

    with pytest.raises(ValueError, match=r"shape \(4, 4, 3\), got \(5, 4, 3\) at step 1"):
        record_video(Scripted(), Growing, "v")
    with pytest.raises(ValueError, match="fps"):
        record_video(Scripted(), Lamp, "v", fps=0)
    assert list(Path("v").iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for ffmpeg is a shell script")
def test_a_failure_of_ffmpeg_is_reported(tmp_path, monkeypatch):
    broken = tmp_path / "ffmpeg"
    broken.write_text("#!/bin/sh\necho No space left on device >&2\nexit 1\n")
    broken.chmod(0o700)
    monkeypatch.setattr(imageio_ffmpeg, "get_ffmpeg_exe", lambda: str(broken))
    with pytest.raises(OSError, match="No space left"):
        record_video(Scripted(), Lamp, "v", steps=200)
    assert list(Path("v").iterdir()) == []


def test_visualize_best_in_a_script_writes_under_the_run_folder(capsys):
    def longer(env):
        env.unwrapped.steps += 1
        return env

    env = VecEnv(Lamp, 2, seed=1, wrappers=[longer], steps=1)
    evaluator = evaluated(env, run_dir=Path("run"))
    moves = [len(copy.log) for copy in env.gym_unwrapped]
    path = evaluator.visualize_best(seed=50, fps=12)
    assert path == Path("run/videos/rl-video-episode-0.mp4")
    assert capsys.readouterr().out == f"Video saved in {path}\n"
    assert (shades(path), watch(path)[0]["fps"]) == ([50, 90, 130], 12)
    assert [len(copy.log) for copy in env.gym_unwrapped] == moves


def test_visualize_best_works_from_a_vec_env_with_a_render_mode():
    env = VecEnv("FrozenLake-v1", 1, render_mode="ansi", max_episode_steps=2)
    path = evaluated(env).visualize_best()
    assert (path.parent, len(watch(path)[1])) == (Path("videos"), 3)


def test_visualize_best_in_a_notebook_gives_a_player_or_an_embedded_video(monkeypatch):
    shown = []
    monkeypatch.setattr("rl_mind.notebook._frontend.frontend", lambda: "jupyter")
    monkeypatch.setattr("IPython.display.display", shown.append)
    evaluator = evaluated(VecEnv(Lamp, 1))
    assert evaluator.visualize_best(trimmer=WindowTrimmer(2), fps=10, width="99px") is None
    image, controls = shown.pop().children
    play, slider, label = controls.children
    assert (image.layout.width, play.interval, slider.max, label.value) == (
        "99px",
        100,
        1,
        "step 2",
    )
    assert list(Path().iterdir()) == []
    evaluator.visualize_best(video=True)
    assert "data:video/mp4" in shown.pop()._repr_html_()


def test_visualize_best_names_the_remedy_for_a_users_own_environment():
    evaluator = evaluated(VecEnv(Lamp, 1))
    evaluator.env = object()
    with pytest.raises(TypeError, match="record_video"):
        evaluator.visualize_best()


def test_a_collector_can_be_watched_through_a_render_widget():
    vec_env = VecEnv(Lamp, 2, [0, 7], True, render_mode="rgb_array", moves=spaces.Discrete(9))
    env = RenderWidget(vec_env, k=1)
    collector = RolloutCollector(env, Counter())
    collector.collect(1)
    collector.collect(1)
    assert [decode_frame(data)[0, 0, 0] for _, data in env.viewer.history] == [7, 47, 87]
    with pytest.raises(ValueError, match="from 0 to 1, got 2"):
        RenderWidget(vec_env, k=2)
