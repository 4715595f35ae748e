"""What users pickled under a release opens, and goes on as it would have there."""

import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.compat import objects

STORED = zipfile.Path(Path(__file__).with_name("objects-1.0.0.zip"))
EXPECTED = json.loads((STORED / "expected.json").read_text())


def apart(leaves):
    return [x for x in leaves if isinstance(x, str)], [x for x in leaves if isinstance(x, float)]


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("pickled", ["then", "today"])
def test_a_pickled_object_carries_on(name, pickled):
    stored = (STORED / f"{name}.pickle").read_bytes()
    value = pickle.loads(stored if pickled == "then" else pickle.dumps(objects.made(name)))
    (words, numbers), expected = apart(objects.used(name, value)), apart(EXPECTED[name])
    assert words == expected[0]
    # Not exact, because another processor rounds otherwise.
    np.testing.assert_allclose(numbers, expected[1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["VecEnv handed over", "make GridWorld-MNIST-v0"])
def test_a_pickle_opens_in_a_process_that_has_imported_nothing(name):
    code = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer).reset()))"
    stored = (STORED / f"{name}.pickle").read_bytes()
    pickle.loads(stored)  # Here too, where the error of an older NumPy is seen.
    assert int(subprocess.check_output([sys.executable, "-c", code], input=stored)) in (2, 3)


def test_the_type_variable_in_an_older_pickle_of_a_frame_stack_buffer_is_found():
    assert pickle.loads(b"crl_mind.core._typing\nActT\n.").__name__ == "ActT"
