"""Frames, windows, notebooks, videos and figures."""

import io
import itertools
import pickle
import sys
import types

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest

from rl_mind.envs import GridWorldEnv, GridWorldMnistEnv, GymVectorGridWorldEnv, VectorGridWorldEnv

AGENT = (213, 94, 0)
MAP = "G0123\n456#S"
MAKERS = {
    "single": GridWorldEnv,
    "text": GridWorldMnistEnv,
    "mosaic": lambda **settings: GridWorldMnistEnv(digit_render_mode="mnist", **settings),
    "numpy": lambda **settings: VectorGridWorldEnv(n_envs=3, **settings),
    "gym": lambda **settings: GymVectorGridWorldEnv(3, settings),
}
every_style = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@pytest.fixture(autouse=True)
def quick_and_tidy(monkeypatch):
    monkeypatch.setitem(GridWorldEnv.metadata, "render_fps", 100)
    yield
    plt.close("all")


def tiles(frame, rows):
    size = len(frame) // rows
    return frame.reshape(rows, size, -1, size, 3).swapaxes(1, 2)


def marked(frame, rows):
    """The tiles that hold the agent's colour."""
    return np.argwhere((tiles(frame, rows) == AGENT).all(axis=-1).any(axis=(2, 3))).tolist()


@pytest.mark.parametrize("style", ["single", "text", "mosaic"])
def test_a_frame_marks_the_agent_and_what_blocked_it(style):
    env = MAKERS[style](grid_map=MAP, render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.render()
    assert (frame.shape, frame.dtype, marked(frame, 4)) == ((192, 336, 3), np.uint8, [[2, 5]])
    frame[...] = AGENT
    env.step(3)
    assert marked(env.render(), 4) == [[2, 4], [2, 5]]
    env.step(0)
    assert marked(env.render(), 4) == [[1, 5]]


@pytest.mark.parametrize("style", ["single", "text", "mosaic"])
def test_kinds_of_cell_differ_without_any_colour_vision(style):
    env = MAKERS[style](grid_map=MAP, render_mode="rgb_array")
    env.reset(seed=0)
    grey = tiles(env.render(), 4) @ [0.2126, 0.7152, 0.0722]
    kinds = [grey[0, 0], *grey[1:3, 1:6].reshape(-1, 48, 48)]
    for one, other in itertools.combinations(kinds, 2):
        assert (abs(one - other) > 60).sum() >= 12


@pytest.mark.parametrize("style", ["numpy", "gym"])
def test_copies_are_tiled_in_order(style):
    env = MAKERS[style](grid_map=MAP, render_mode="rgb_array")
    env.reset(seed=0)
    env.step([0, 1, 3])
    frame, single = env.render(), GridWorldEnv(grid_map=MAP, render_mode="rgb_array")
    for panel, action in [(frame[:192, :336], 0), (frame[:192, -336:], 1), (frame[-192:, :336], 3)]:
        single.reset()
        single.step(action)
        np.testing.assert_array_equal(panel, single.render())


def test_a_large_map_gives_a_modest_frame_with_a_visible_agent():
    env = GridWorldEnv(401, 299, render_mode="rgb_array")
    env.reset()
    frame = env.render()
    assert frame.shape == (806, 602, 3)
    assert (frame == AGENT).all(axis=-1).sum() > 10
    many = VectorGridWorldEnv(401, 299, render_mode="rgb_array", n_envs=4096)
    many.reset()
    with pytest.raises(ValueError, match="render fewer environments"):
        many.render()


@pytest.mark.parametrize("style", ["text", "mosaic"])
def test_rendering_changes_no_observation(style):
    watched, alone = (MAKERS[style](grid_map=MAP, render_mode="rgb_array") for _ in range(2))
    np.testing.assert_equal(watched.reset(seed=0), alone.reset(seed=0))
    watched.render_map()
    for action in (0, 3, 2):
        np.testing.assert_array_equal(watched.render(), watched.render())
        np.testing.assert_equal(watched.step(action), alone.step(action))


@every_style
def test_human_mode_shows_each_step_in_a_window(make):
    import pygame

    shown, drawn = (make(grid_map=MAP, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (shown, drawn):
        env.reset(seed=0)
        env.step(0)
    window = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(window, drawn.render())
    assert pickle.loads(pickle.dumps(shown)).render() is None
    shown.close()
    shown.close()
    assert pygame.display.get_surface() is None


def test_human_mode_in_a_notebook_updates_one_picture_per_cell(monkeypatch):
    import IPython.display

    shell, outputs = types.SimpleNamespace(kernel=None, execution_count=1), []

    def display(image, display_id):
        outputs.append(frames := [image])
        return types.SimpleNamespace(update=frames.append)

    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    monkeypatch.setattr(IPython.display, "display", display)
    shown, drawn = (GridWorldEnv(grid_map=MAP, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (shown, drawn):
        env.reset()
        env.step(0)
    shell.execution_count = 2
    shown.render()
    assert [len(frames) for frames in outputs] == [2, 1]
    decoded = plt.imread(io.BytesIO(outputs[0][1].data))
    np.testing.assert_array_equal(np.rint(decoded * 255), drawn.render())


@pytest.mark.parametrize("name", ["OneHot", "MNIST", "Tabular"])
def test_record_video(name, tmp_path):
    import imageio_ffmpeg

    env = gym.make(f"GridWorld-{name}-v0", grid_map="S..G", render_mode="rgb_array")
    with gym.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recorder:
        recorder.reset(seed=0)
        for _ in range(3):
            recorder.step(1)
    (video,) = (tmp_path / "videos").glob("*.mp4")
    about, *frames = imageio_ffmpeg.read_frames(str(video))
    assert (about["size"], len(frames)) == ((288, 144), 4)


def test_missing_libraries_and_modes_are_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install pygame-ce"):
        GridWorldEnv(render_mode="human").reset()
    with pytest.raises(ImportError, match="pip install matplotlib"):
        GridWorldEnv().render_map()
    with pytest.warns(UserWarning, match="render_mode"):
        assert GridWorldEnv().render() is None


def test_render_map_has_a_figure_of_its_own_and_a_legend():
    users = plt.figure()
    env = GridWorldEnv(grid_map="G1\n#S")
    env.reset()
    figure = env.render_map()
    figure.canvas.draw()
    assert figure is not users and not users.axes
    labels = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert labels == ["agent", "goal", "wall", "obstacle", "floor 0", "floor 1"]
    assert marked(np.asarray(figure.axes[0].images[0].get_array()), 4) == [[2, 2]]


def test_overlays_land_on_their_cells():
    env = GridWorldEnv(grid_map="G..\n#.S")
    q_table = np.arange(24).reshape(6, 4)
    figure, ax = plt.subplots()
    overlays = {"values": q_table, "policy": [9, 3, 2, -1, 0, 1], "trajectory": [5, 4, 1, 0]}
    assert env.render_map(**overlays, ax=ax) is figure
    texts = {(round(t.get_position()[1]), t.get_position()[0]): t.get_text() for t in ax.texts}
    assert texts == {(0, 1): "7", (0, 2): "11", (1, 1): "19", (1, 2): "23"}
    (arrows,) = ax.collections
    drawn = np.stack([arrows.Y.round(), arrows.X.round(), np.sign(arrows.V), np.sign(arrows.U)], 1)
    assert drawn.tolist() == [[0, 1, 0, -1], [0, 2, 1, 0], [1, 1, -1, 0], [1, 2, 0, 1]]
    assert ax.lines[0].get_xydata().tolist() == [[2, 1], [1, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"values": np.zeros((3, 2))}, "transposed"),
        ({"policy": np.full(6, 4)}, r"got 4.0 at \(0, 1\)"),
        ({"policy": np.ones((6, 4))}, "argmax"),
        ({"trajectory": [(2, 3)]}, "agent_pos - 1"),
        ({"trajectory": [4, 3]}, r"trajectory\[1\] is at \(1, 0\)"),
        ({"trajectory": []}, "T > 0"),
    ],
)
def test_a_bad_overlay_opens_no_figure(overlay, message):
    with pytest.raises(ValueError, match=message):
        GridWorldEnv(grid_map="G..\n#.S").render_map(**overlay)
    assert not plt.get_fignums()
