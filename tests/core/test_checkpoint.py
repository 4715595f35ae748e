"""Checkpoints of torch objects, generators and plain data; bad files; atomic writes."""

import errno
import io
import json
import os
import pickle
import random
import signal
import threading
import zipfile
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from torch import nn

from rl_mind import checkpoint
from rl_mind.checkpoint import CheckpointError
from rl_mind.data import ReplayBuffer
from tests.core.fingerprint import fingerprint


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@dataclass
class Progress:
    step: int = 0
    losses: list = field(default_factory=list)


def learner(seed, width=4, optimizer=torch.optim.Adam):
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    net = nn.Sequential(nn.Linear(3, width), nn.BatchNorm1d(width), nn.Dropout(0.3))
    scale = torch.ones((), requires_grad=True)
    optimizer = optimizer([*net.parameters(), scale], lr=0.1)
    return {
        "net": net,
        "scale": scale,
        "optimizer": optimizer,
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5]),
        "torch_rng": torch.Generator().manual_seed(seed),
        "numpy_rng": np.random.default_rng(seed),
        "python_rng": random.Random(seed),
        "table": np.zeros(3),
        "progress": Progress(),
        "counts": Counter(),
        "log": [],
    }


def train(run, steps):
    for _ in range(steps):
        noise = np.random.normal() + random.gauss() + run["python_rng"].random()  # noqa: NPY002
        inputs = torch.randn(5, 3, generator=run["torch_rng"])
        loss = (run["scale"] * run["net"](inputs) - noise).square().mean()
        run["optimizer"].zero_grad()
        loss.backward()
        run["optimizer"].step()
        run["schedule"].step()
        run["table"] += run["numpy_rng"].integers(9, size=3, dtype=np.int32)
        run["progress"].step += 1
        run["progress"].losses.append(loss.item())
        run["counts"][noise > 0] += 1
        run["log"].append(noise)
    return run


class Holder:
    def __init__(self, value):
        self.value = value

    def state_dict(self):
        return {"value": self.value}

    def load_state_dict(self, state):
        self.value = state["value"]


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def assert_refused(path, objects, match):
    before = fingerprint(objects, generators=True)
    with pytest.raises(CheckpointError, match=match):
        checkpoint.load(path, **objects)
    assert fingerprint(objects, generators=True) == before


def test_a_resumed_learner_equals_an_unbroken_one(path):
    unbroken = fingerprint(train(learner(0), 6), generators=True)
    checkpoint.save(path, **train(learner(0), 3))
    resumed = train(learner(1), 1)
    checkpoint.load(path, **resumed)
    assert fingerprint(train(resumed, 3), generators=True) == unbroken


def test_saving_changes_nothing(path):
    run = train(learner(0), 2)
    before = fingerprint(run, generators=True)
    checkpoint.save(path, **run)
    assert fingerprint(run, generators=True) == before


dtypes = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**128), 2**128),
    st.floats(),
    st.text(),
    arrays.arrays(dtypes, shapes),
    arrays.arrays(dtypes, shapes).map(np.transpose),
    dtypes.flatmap(arrays.from_dtype),
    arrays.arrays(np.float32, shapes).map(torch.tensor),
    arrays.arrays(np.float32, shapes).map(lambda array: torch.tensor(array).bfloat16()),
    arrays.arrays(np.bool_, shapes).map(torch.tensor),
)
keys = st.integers() | st.sampled_from(["dict", "tensor", "1"]) | st.tuples(st.integers())
plain_data = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@given(st.lists(plain_data, min_size=3, max_size=5))
def test_plain_data_keeps_its_types_and_bits(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "plain.ckpt"
    checkpoint.save(path, data=data)
    loaded = ["stale"]
    checkpoint.load(path, data=loaded)
    assert fingerprint(loaded) == fingerprint(data)


def test_a_view_is_stored_without_the_rest_of_its_storage(path):
    checkpoint.save(path, rows=Holder(torch.zeros(1_000_000)[:10]))
    assert path.stat().st_size < 30_000


def test_a_subset_loads_and_an_unknown_name_does_not(path):
    saved = train(learner(0), 2)
    checkpoint.save(path, **saved)
    net = learner(1)["net"]
    assert_refused(path, {"net": net, "critic": nn.Linear(1, 1)}, "'critic'.*net, scale, optimizer")
    checkpoint.load(str(path), net=net)
    assert fingerprint(net) == fingerprint(saved["net"])


def test_a_lazy_module_takes_its_shapes_from_the_file(path):
    saved, lazy = nn.Linear(3, 2), nn.LazyLinear(2)
    checkpoint.save(path, net=saved)
    checkpoint.load(path, net=lazy)
    assert torch.equal(lazy.weight, saved.weight)


@pytest.mark.parametrize(
    ("name", "other", "match"),
    [
        ("net", lambda: learner(1, width=5)["net"], r"0.weight is float32 \[4, 3\] in the file"),
        ("net", lambda: learner(1)["net"].double(), "float64"),
        ("net", lambda: learner(1)["net"][:1], "1.weight is .* absent here"),
        ("net", lambda: learner(1)["optimizer"], "'module' in the file and 'optimizer' here"),
        ("optimizer", lambda: learner(1, width=5)["optimizer"], "parameter 0 of group 0"),
        ("optimizer", lambda: learner(1, 4, torch.optim.AdamW)["optimizer"], "Adam in .* AdamW"),
        ("schedule", lambda: Holder(1), "MultiStepLR in the file and Holder here"),
        ("scale", lambda: torch.ones(2), r"float32 \[2\] here"),
        ("table", lambda: np.zeros((2, 3)), r"\[2, 3\] here"),
        ("numpy_rng", lambda: np.random.Generator(np.random.SFC64(0)), "PCG64"),
        ("progress", dict, "'dataclass' in the file and 'dict' here"),
    ],
)
def test_a_mismatched_object_changes_none(path, name, other, match):
    checkpoint.save(path, **train(learner(0), 2))
    assert_refused(path, learner(2) | {name: other()}, f"'{name}'.*{match}")


@pytest.mark.parametrize("error", [KeyError("gone"), KeyboardInterrupt()])
def test_a_failure_half_way_rolls_everything_back(path, error):
    class Fragile(Holder):
        def load_state_dict(self, state):
            self.value.copy_(state["value"])  # In place: the state dict is a view.
            torch.rand(1)
            if self.value.any():
                raise error

    checkpoint.save(path, **train(learner(0), 2), last=Fragile(torch.ones(2)))
    objects = train(learner(1), 1) | {"last": Fragile(torch.zeros(2))}
    before = fingerprint(objects, generators=True)
    with pytest.raises(CheckpointError if isinstance(error, KeyError) else KeyboardInterrupt):
        checkpoint.load(path, **objects)
    assert fingerprint(objects, generators=True) == before


class OneWayEnv(Holder):
    """Accepts only the state 'saved', so it cannot be rolled back."""

    num_envs = 1

    def load_state_dict(self, state):
        if state["value"] != "saved":
            raise RuntimeError("it cannot be restored")
        self.value = "saved"


def test_an_environment_is_touched_only_once_the_rest_has_loaded(path):
    class Picky(Holder):
        def load_state_dict(self, state):
            self.value = 1 / state["value"]

    checkpoint.save(path, env=OneWayEnv("saved"), picky=Picky(0))
    assert_refused(path, {"env": OneWayEnv("live"), "picky": Picky(1.0)}, "Nothing was changed")


def test_an_object_that_cannot_be_rolled_back_is_named(path):
    checkpoint.save(path, first=OneWayEnv("saved"), second=OneWayEnv("lost"))
    assert_refused(path, {"second": OneWayEnv("live")}, "restored\nNothing was changed")
    with pytest.raises(CheckpointError, match="Build first anew"):
        checkpoint.load(path, first=OneWayEnv("live"), second=OneWayEnv("live"))


def test_after_load_sees_every_object_loaded_and_cannot_move_the_generators(path):
    class Follower(Holder):
        def after_load(self, objects):
            self.seen = objects["leader"].value
            torch.rand(1)

    checkpoint.save(path, follower=Follower(0), leader=Holder(7))
    expected = torch.rand(1)
    follower = Follower(0)
    checkpoint.load(path, follower=follower, leader=Holder(1))
    assert follower.seen == 7
    assert torch.rand(1) == expected


@pytest.mark.parametrize(
    ("objects", "match"),
    [
        ({}, "No object"),
        ({"step": 3}, "step is a int.*dict"),
        ({"net": nn.ReLU}, "net is a type"),
        ({"state": {"recent": [deque()]}}, r"state\['recent'\]\[0\].*deque"),
        ({"state": {"point": namedtuple("Point", "x")(1)}}, "Point"),
        ({"state": {"boxed": np.array([None])}}, "object"),
        ({"state": {"sparse": torch.eye(2).to_sparse()}}, "sparse"),
        ({"state": {"net": nn.ReLU()}}, "own name"),
        ({"state": {"alpha": torch.ones(1, requires_grad=True)}}, "alpha.*requires grad"),
    ],
)
def test_what_would_not_come_back_is_refused_and_the_file_kept(path, objects, match):
    checkpoint.save(path, old={"step": 1})
    before = path.read_bytes()
    with pytest.raises(TypeError, match=match):
        checkpoint.save(path, **objects)
    assert path.read_bytes() == before


def test_a_truncated_file_is_refused(path):
    checkpoint.save(path, **learner(0))
    whole, objects = path.read_bytes(), learner(1)
    for length in (2, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert_refused(path, objects, "truncated or damaged")


def test_a_flipped_bit_is_refused_or_harmless(path):
    data = {"weights": torch.arange(3000.0), "step": 12345}
    checkpoint.save(path, data=data)
    whole, expected = path.read_bytes(), fingerprint(data, generators=True)
    header = whole.index(b"(3000,)")
    places = [*range(0, len(whole), 397), *range(header - 40, header + 8), *range(-200, 0, 5)]
    refused = 0
    for place in places:
        damaged = bytearray(whole)
        damaged[place] ^= 1
        path.write_bytes(damaged)
        loaded = {}
        try:
            checkpoint.load(path, data=loaded)
        except CheckpointError:
            refused += 1
            assert loaded == {}
        else:  # A date in the zip directory, say.
            assert fingerprint(loaded, generators=True) == expected
    assert refused > len(places) * 0.7


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(pickle.dumps({"step": 1})),
        lambda path: torch.save({"step": 1}, path),
    ],
)
def test_a_foreign_file_is_refused(path, write):
    write(path)
    assert_refused(path, {"state": {}}, "not an rl-mind checkpoint")


def test_a_newer_file_is_refused(path):
    def bump(members):
        members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | {"version": 2})

    checkpoint.save(path, state={})
    rewrite(path, bump)
    assert_refused(path, {"state": {}}, "version 2.*Upgrade")


def test_a_pickled_array_is_never_opened(path):
    def swap(members):
        stream = io.BytesIO()
        np.save(stream, np.array([{"needs": "pickle"}]), allow_pickle=True)
        members["arrays/0.npy"] = stream.getvalue()

    checkpoint.save(path, state={"array": np.zeros(1)})
    rewrite(path, swap)
    assert_refused(path, {"state": {}}, "allow_pickle")


def test_a_missing_file_and_a_folder_raise_the_usual_errors(path):
    with pytest.raises(FileNotFoundError):
        checkpoint.load(path, state={})
    with pytest.raises(IsADirectoryError, match="must name a file"):
        checkpoint.save(path.parent, state={})


def test_a_full_disk_leaves_the_previous_checkpoint(path, monkeypatch):
    def fill(stream, array, **options):
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    checkpoint.save(path, state={"step": 1})
    before = path.read_bytes()
    monkeypatch.setattr(np, "save", fill)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save(path, state={"step": 2})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_leaves_the_previous_checkpoint_and_the_next_save_tidies_up(path):
    checkpoint.save(path, state={"step": 1})
    if (child := os.fork()) == 0:
        try:
            np.save = lambda *args, **options: os.kill(os.getpid(), signal.SIGKILL)
            checkpoint.save(path, state={"step": 2})
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert len(list(path.parent.iterdir())) == 2
    state = {}
    checkpoint.load(path, state=state)
    assert state == {"step": 1}
    checkpoint.save(path, state=state)
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_ctrl_c_waits_for_the_end_of_the_block(ctrl_c):
    seen = []
    with pytest.raises(KeyboardInterrupt), checkpoint.defer_interrupt() as interrupted:
        seen.append(interrupted.is_set())
        ctrl_c()
        seen.append(interrupted.is_set())
    assert seen == [False, True]


def test_a_second_ctrl_c_does_not_wait(ctrl_c):
    presses = 0
    with pytest.raises(KeyboardInterrupt), checkpoint.defer_interrupt():
        for _ in range(3):
            presses += 1
            ctrl_c()
    assert presses == 2


def test_deferring_works_outside_the_main_thread():
    seen = []

    def work():
        with checkpoint.defer_interrupt() as interrupted:
            seen.append(interrupted.is_set())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [False]


def test_read_gives_one_state_and_moves_no_generator(tmp_path):
    saved, other = torch.nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2)
    saved(torch.randn(4, 2))
    checkpoint.save(tmp_path / "run", net=saved, counts={"updates": 3})
    torch.rand(1)
    generator = torch.get_rng_state()
    other.load_state_dict(checkpoint.read(tmp_path / "run", "net"))
    torch.testing.assert_close(other.state_dict(), saved.state_dict())
    assert checkpoint.read(tmp_path / "run", "counts") == {"updates": 3}
    assert torch.equal(torch.get_rng_state(), generator)
    with pytest.raises(checkpoint.CheckpointError, match="nothing named 'actor'"):
        checkpoint.read(tmp_path / "run", "actor")


@pytest.mark.parametrize("nest", [lambda x: x, lambda x: {"net": x, "epoch": 3}])
def test_loading_into_a_modules_state_dict_reaches_the_module(nest, tmp_path):
    saved, other = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    checkpoint.save(tmp_path / "run", net=nest(saved.state_dict()))
    checkpoint.load(tmp_path / "run", net=nest(other.state_dict()))
    assert torch.equal(other.weight, saved.weight)
    with pytest.raises(checkpoint.CheckpointError, match="pass the module itself"):
        checkpoint.load(tmp_path / "run", net=nest(torch.nn.Linear(2, 3).state_dict()))


def test_a_state_dict_does_not_overwrite_a_module_that_is_loaded_too(tmp_path):
    latest, best, net = (torch.nn.Linear(2, 2) for _ in range(3))
    checkpoint.save(tmp_path / "run", net=latest, best=best.state_dict())
    holder = net.state_dict()
    checkpoint.load(tmp_path / "run", net=net, best=holder)
    assert torch.equal(net.weight, latest.weight) and torch.equal(holder["weight"], best.weight)


@pytest.mark.parametrize(
    "make", [lambda: torch.optim.Adam(torch.nn.Linear(1, 1).parameters()), lambda: ReplayBuffer(3)]
)
def test_loading_into_any_other_state_dict_is_refused(make, tmp_path):
    checkpoint.save(tmp_path / "run", part=make().state_dict())
    with pytest.raises(checkpoint.CheckpointError, match="Pass the object itself"):
        checkpoint.load(tmp_path / "run", part=make().state_dict())
