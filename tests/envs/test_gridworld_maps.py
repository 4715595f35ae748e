"""Maps as text, and random obstacles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.envs import GridMap, GridWorldEnv, random_obstacles
from tests.envs.reference import worlds

TEXT = "S0#G\n2#10\n00S0\n"


def test_text_means_what_it_shows():
    grid_map = GridMap.from_text(TEXT.replace("00S", "..S"))
    assert (grid_map.h, grid_map.w, grid_map.n_colors, grid_map.pos_goal) == (3, 4, 3, (0, 3))
    assert grid_map.grid[1:-1, 1:-1].tolist() == [[0, 0, 4, 5], [2, 4, 1, 0], [0, 0, 0, 0]]
    assert grid_map.start_probabilities.tolist() == [[0.5, 0, 0, 0], [0] * 4, [0, 0, 0.5, 0]]
    assert grid_map.distances.tolist() == [[7, 8, -1, 0], [6, -1, 2, 1], [5, 4, 3, 2]]
    assert grid_map.to_text() == TEXT
    assert GridMap(2, 3).to_text() == "G..\n.S.\n"


def test_the_stored_format_with_every_optional_line():
    text = "G12#\n0S1S\ncolors: 5\nstart colors: 2 0\nstart weights: 1.0 0.25\n"
    grid_map = GridMap.from_text(text)
    assert grid_map.grid[1:-1, 1:-1].tolist() == [[7, 1, 2, 6], [0, 2, 1, 0]]
    assert grid_map.start_probabilities[1].tolist() == [0, 0.8, 0, 0.2]
    assert grid_map.to_text() == text


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        "\n \n" + TEXT + "\n\t\n",
        "    " + TEXT.replace("\n", "  \n\t"),
        TEXT.lower(),
        TEXT.rstrip(),
    ],
)
def test_spelling_changes_nothing(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert GridMap.from_text(text) is GridMap.from_text(TEXT)
    assert GridMap.from_file(tmp_path / "map.txt") is GridMap.from_text(TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n  S..\n  .x.\n  ..G", "line 3, column 4: unknown character 'x'"),
        ("S . G", "line 1, column 2: unknown character ' '"),
        ("S.\u0663G", "line 1, column 3: unknown"),
        ("S..\n..\n..G", "line 2, column 3: this row has 2 cells but line 1 has 3"),
        ("S..\n ..G.", "line 2, column 5: this row has 4 cells"),
        ("S..\n\n..G", "line 2, column 1: a gap"),
        ("SG.\n ..g", "line 2, column 4: a second goal"),
        ("S..", "no goal"),
        ("..G", "no start"),
        (" \n", "empty"),
        (b"S.G", "must be a str"),
        ("S3G\ncolors: 2", "line 2: colors must be an integer from 4"),
        ("S.G\ncolors: 2\nColors: 3", "line 3: 'Colors' is given twice"),
        ("SSG\nstart weights: 1", r"line 2: expected 2 value\(s\), got 1"),
        ("SSG\nstart weights: 1 0,5", "line 2: expected a positive number .* '0,5'"),
        ("SSG\nstart weights: 1 0.0", "line 2: expected a positive number"),
        ("S.G\nstart colors: 12", "line 2: expected a digit"),
    ],
)
def test_bad_text_says_where(text, message):
    with pytest.raises(ValueError, match=message):
        GridMap.from_text(text)


@pytest.mark.parametrize(
    ("data", "message"), [(b"S?G", "line 1, column 2"), (TEXT.encode("utf-16"), "save it as UTF-8")]
)
def test_a_bad_file_is_named(data, message, tmp_path):
    (tmp_path / "maze.txt").write_bytes(data)
    with pytest.raises(ValueError, match=f"maze.txt.*{message}"):
        GridMap.from_file(tmp_path / "maze.txt")


@given(worlds(), st.booleans())
def test_any_map_survives_text(world, uneven):
    layout = [world[name] for name in ("h", "w", "obstacle_mask", "n_colors", "pos_goal")]
    starts = world["pos_agent"]
    if uneven:
        starts = np.random.default_rng(world["seed"]).random(layout[:2]) ** 20
    grid_map = GridMap(*layout, starts, seed=world["seed"])
    assert GridMap.from_text(grid_map.to_text()) is grid_map


def test_text_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="colour 10"):
        GridMap(1, 3, n_colors=11, pos_agent=(0, 1), floors=[[0, 0, 10]]).to_text()


def test_maps_that_differ_anywhere_are_different():
    texts = ["S.G.", "S.\nG.", "S#G.", ".SG.", "S1G.", "S.G.\ncolors: 2", "SSG."]
    maps = [GridMap.from_text(text) for text in [*texts, "SSG.\nstart weights: 1 2"]]
    assert len(set(maps)) == 8


@given(st.integers(2, 15), st.integers(2, 15), st.floats(0, 1), st.integers(0, 1000))
def test_random_obstacles_keep_every_free_cell_connected(h, w, ratio, seed):
    cells = np.random.default_rng(seed).choice(h * w, 2, replace=False)
    goal, start = (divmod(int(cell), w) for cell in cells)
    ends = {"pos_goal": goal, "pos_agent": start}
    if h * w - round(ratio * h * w) <= abs(goal[0] - start[0]) + abs(goal[1] - start[1]):
        with pytest.raises(ValueError, match="lower it to"):
            random_obstacles(h, w, ratio, seed=seed, **ends)
        return
    mask = random_obstacles(h, w, ratio, seed=seed, **ends)
    assert mask.sum() == round(ratio * h * w)
    assert (GridMap(h, w, mask, **ends).distances[~mask] >= 0).all()
    np.testing.assert_array_equal(mask, random_obstacles(h, w, ratio, seed=seed, **ends))


@pytest.mark.parametrize("seed", range(5))
def test_random_obstacles_with_many_starts(seed):
    corners = np.zeros((9, 9))
    corners[::8, ::8] = 1
    assert not random_obstacles(9, 9, 0.5, pos_agent=corners, seed=seed)[::8, ::8].any()
    mask = random_obstacles(9, 9, 0.5, pos_agent=np.ones((9, 9)), seed=seed)
    grid_map = GridMap(9, 9, mask, pos_agent=np.ones((9, 9)))
    assert mask.sum() == 40
    assert (grid_map.distances[grid_map.start_probabilities > 0] > 0).all()


def test_random_obstacles_fall_everywhere_and_can_force_detours():
    masks = [random_obstacles(8, 8, 0.25, pos_agent=(7, 7), seed=seed) for seed in range(100)]
    frequency = np.mean(masks, axis=0).reshape(-1)[1:-1]
    assert frequency.min() > 0.05 and frequency.max() < 0.5
    assert max(GridMap(8, 8, mask, pos_agent=(7, 7)).distances[7, 7] for mask in masks) > 14


@pytest.mark.parametrize("ratio", [-0.1, 20, np.nan])
def test_bad_ratio(ratio):
    with pytest.raises(ValueError, match="ratio must be"):
        random_obstacles(5, 5, ratio)


@pytest.mark.parametrize("path", ["maze.txt", "maps/maze", r"C:\maps\maze.TXT", "here"])
def test_a_path_in_place_of_a_map_s_text_is_named(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").write_text("S.G")
    for spelling in (path, tmp_path / path):
        with pytest.raises(ValueError, match=r"GridMap\.from_file"):
            GridWorldEnv(grid_map=spelling)
