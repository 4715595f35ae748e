import copy
import os
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.rendering import (
    DecimateTrimmer,
    FrameViewer,
    RenderWidget,
    WindowTrimmer,
    animate_frames,
    decode_frame,
    encode_frame,
    rollout_frames,
)


class Dial(gym.Env):
    """Adds up its actions and shows the total as a shade of grey. It ends at `goal`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space = gym.spaces.Discrete(256)
    action_space = gym.spaces.Discrete(3)
    closed = 0

    def __init__(self, render_mode=None, goal=255):
        self.render_mode, self.goal = render_mode, goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.total = seed or 0
        return self.total, {}

    def step(self, action):
        self.total += int(action)
        return self.total, 0.0, self.total >= self.goal, False, {}

    def render(self):
        return grey(self.total)

    def close(self):
        Dial.closed += 1


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(gym.registry, "Dial-v0", gym.envs.registration.EnvSpec("Dial-v0", Dial))


@pytest.fixture
def shown(monkeypatch):
    """Pretend to be in a notebook; gives the list of what gets displayed."""
    shown = []
    monkeypatch.setattr("rl_mind.rendering._viewer.is_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display", shown.append)
    return shown


def grey(shade):
    return np.full((4, 6, 3), shade, np.uint8)


def shade(data):
    return int(decode_frame(bytes(data))[0, 0, 0])


def shades(history):
    return [(step, shade(data)) for step, data in history]


def kept(trimmer, count):
    history = []
    for step in range(count):
        history = list(trimmer.trim([*history, (step, b"")]))
    return [step for step, _ in history]


def test_drawings_are_kept_exactly_as_webp():
    rng = np.random.default_rng(0)
    frame = rng.integers(256, size=(200, 3), dtype=np.uint8)[rng.integers(200, size=(31, 17))]
    data = encode_frame(frame)
    assert (data[:4], data[8:12]) == (b"RIFF", b"WEBP")
    np.testing.assert_array_equal(decode_frame(data), frame)
    np.testing.assert_array_equal(decode_frame(encode_frame(frame[::-1, ::2])), frame[::-1, ::2])


def test_rich_pictures_are_kept_small_and_close():
    y, x = np.mgrid[:128, :128]
    noise = np.random.default_rng(0).integers(4, size=(128, 128, 3))
    frame = (np.stack([x, y, (x + y) // 2], axis=-1) + noise).astype(np.uint8)
    data = encode_frame(frame)
    assert len(data) < frame.nbytes / 20
    assert np.abs(decode_frame(data).astype(int) - frame).mean() < 3


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 1), (4, 6, 4)])
def test_grey_and_transparent_frames_become_rgb(shape):
    np.testing.assert_array_equal(decode_frame(encode_frame(np.full(shape, 9, np.uint8))), grey(9))


@pytest.mark.parametrize(
    "frame", [None, np.zeros((4, 6, 3)), grey(0)[None], grey(0)[..., :2], grey(0)[:0], "text"]
)
def test_a_frame_that_is_no_image_is_refused_and_changes_nothing(frame):
    viewer = FrameViewer()
    with pytest.raises(ValueError, match="frame must be"):
        viewer.update(frame)
    assert (viewer.history, viewer.step_count) == ([], 0)


def test_trimmers_keep_the_known_steps():
    assert kept(WindowTrimmer(np.int64(3)), 60) == [57, 58, 59]
    assert kept(DecimateTrimmer(10), 10) == list(range(10))
    assert kept(DecimateTrimmer(10), 11) == [0, 2, 4, 6, 8, 10]
    assert kept(DecimateTrimmer(10), 60) == [0, 43, 48, 51, 53, 55, 56, 57, 58, 59]
    assert kept(DecimateTrimmer(10, keep_ratio=0.3), 60) == [0, 51, 55, 58]


@given(st.integers(1, 20), st.floats(0.01, 0.99), st.integers(1, 100))
def test_decimation_is_bounded_for_any_ratio(capacity, ratio, count):
    steps = kept(DecimateTrimmer(capacity, ratio), count)
    assert steps[0] == 0
    assert steps == sorted(set(steps))
    assert len(steps) <= capacity


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: WindowTrimmer(0), "size"),
        (lambda: WindowTrimmer(2.5), "size"),
        (lambda: DecimateTrimmer(-1), "capacity"),
        (lambda: DecimateTrimmer(5, 0), "keep_ratio"),
        (lambda: DecimateTrimmer(5, 1), "keep_ratio"),
        (lambda: FrameViewer(fps=0), "fps"),
        (lambda: animate_frames([]), "history"),
        (lambda: RenderWidget(Dial()), "env"),
        (lambda: RenderWidget(Dial("rgb_array"), k=1), "k"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        call()


def test_the_viewer_follows_new_frames_and_the_slider(shown):
    viewer = FrameViewer(fps=20, trimmer=WindowTrimmer(3))
    assert len(shown) == 1
    for step in range(6):
        viewer.update(grey(10 * step))
        assert (shade(viewer.image.value), viewer.label.value) == (10 * step, f"step {step}")
    assert shades(viewer.history) == [(3, 30), (4, 40), (5, 50)]
    assert (viewer.step_count, viewer.slider.max, viewer.play.max) == (6, 2, 2)
    assert viewer.play.interval == 50
    viewer.slider.value = 0
    assert (shade(viewer.image.value), viewer.label.value) == (30, "step 3")

    old = viewer.history
    viewer.reset()
    assert (viewer.history, viewer.step_count, viewer.slider.max, len(old)) == ([], 0, 0, 3)


def test_the_viewer_survives_a_history_that_shrinks():
    viewer = FrameViewer(trimmer=DecimateTrimmer(4))
    for step in range(5):
        viewer.update(grey(step))
    assert shades(viewer.history) == [(0, 0), (2, 2), (4, 4)]
    assert (viewer.slider.value, shade(viewer.image.value)) == (2, 4)


def test_animate_frames_opens_at_the_first_frame(shown):
    animate_frames([(0, encode_frame(grey(1))), (7, encode_frame(grey(2)))], width="120px")
    image, controls = shown[0].children
    _, slider, label = controls.children
    assert (shade(image.value), image.layout.width) == (1, "120px")
    slider.value = 1
    assert (shade(image.value), label.value) == (2, "step 7")


def test_a_script_is_told_that_the_player_needs_a_notebook(capsys):
    animate_frames([(0, encode_frame(grey(1)))])
    assert "record_video" in capsys.readouterr().out


def test_render_widget_shows_each_step_and_forwards_the_rest():
    env = RenderWidget(gym.make("Dial-v0", render_mode="rgb_array"))
    assert env.reset(seed=5) == (5, {})
    assert env.step(2) == (7, 0.0, False, False, {})
    assert shades(env.viewer.history) == [(0, 5), (1, 7)]
    assert copy.copy(env).action_space == gym.spaces.Discrete(3)
    env.reset(seed=1)
    assert shades(env.viewer.history) == [(0, 1)]


def test_rollout_frames_plays_one_seeded_wrapped_episode():
    def doubled(env):
        return gym.wrappers.TransformAction(env, lambda action: 2 * action, env.action_space)

    history = rollout_frames("Dial-v0", lambda obs: 1, np.int64(3), wrappers=[doubled], goal=8)
    assert shades(history) == [(0, 3), (1, 5), (2, 7), (3, 9)]
    trimmed = rollout_frames(
        "Dial-v0", lambda obs: 1, 0, WindowTrimmer(2), goal=8, render_mode=None
    )
    assert shades(trimmed) == [(7, 7), (8, 8)]


def test_the_environment_is_closed_when_the_policy_fails():
    before = Dial.closed
    with pytest.raises(ZeroDivisionError):
        rollout_frames("Dial-v0", lambda obs: 1 / obs)
    assert Dial.closed == before + 1


def test_only_an_episode_without_a_time_limit_is_cut(monkeypatch):
    monkeypatch.setattr("rl_mind.rendering._episode.ENDLESS_AFTER", 5)
    with pytest.warns(UserWarning, match="after 5 steps.*max_episode_steps") as caught:
        assert len(rollout_frames("Dial-v0", lambda obs: 0)) == 6
    assert caught[0].filename == __file__
    assert len(rollout_frames("Dial-v0", lambda obs: 0, max_episode_steps=9)) == 10


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM handlers")
def test_a_process_that_rendered_with_pygame_stops_on_sigterm():
    code = (
        "import os, signal, time\n"
        "from rl_mind.rendering import rollout_frames\n"
        "print('set' if 'SDL_NO_SIGNAL_HANDLERS' in os.environ else 'unset', flush=True)\n"
        "def policy(obs):\n"
        "    os.kill(os.getpid(), signal.SIGTERM); time.sleep(1); os._exit(0)\n"
        "rollout_frames('CartPole-v1', policy)"
    )
    env = {key: value for key, value in os.environ.items() if key != "SDL_NO_SIGNAL_HANDLERS"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout.split()[0] == "unset"
    assert done.returncode == -signal.SIGTERM
