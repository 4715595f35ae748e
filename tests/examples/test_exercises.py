"""`rl-mind copy NAME --exercise`."""

import ast
import re
import runpy
import sys
from pathlib import Path

import pytest

from rl_mind.__main__ import _NAMES, main
from rl_mind.examples._exercises import UNCHECKABLE, as_exercise

LEFT_OUT = {
    "value_iteration": ["q_target", "policy_target"],
    "monte_carlo": ["return_target"],
    "q_learning": ["td_target"],
    "bandit": ["mean_update", "upper_bound", "preference_update"],
    "sarsa": ["td_target", "expected_target", "trace_update"],
    "dyna_q": ["model_update", "td_target"],
    "tile_coding": ["td_target", "weight_update"],
    **{x: ["td_target", "q_loss"] for x in ("plain_dqn", "dqn", "drqn")},
    "reinforce": ["policy_loss"],
    **{x: ["estimate", "policy_loss", "value_loss"] for x in ("a2c", "ppo", "recurrent_ppo")},
    **{x: ["td_target", "value_loss", "policy_loss"] for x in ("ddpg", "td3")},
    **{x: ["td_target", "value_loss", "policy_loss", "temperature_loss"] for x in ("sac", "tqc")},
    "her": ["td_target", "q_loss"],
    "grpo": ["estimate", "token_loss"],
    "imitation": ["cloning_loss"],
}
STUB = "    raise NotImplementedError\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copied(name, *flags):
    main(["copy", name, *flags])
    path = Path(f"{name}.py")
    text = path.read_text("utf-8")
    path.unlink()
    return text


def functions(text):
    return {x.name: x for x in ast.parse(text).body if isinstance(x, ast.FunctionDef)}


@pytest.mark.parametrize("name", [x for x in _NAMES if x != "compare"])
def test_an_exercise_is_the_plain_copy_less_the_bodies(name, capsys):
    plain, exercise = copied(name), copied(name, "--exercise")
    said = capsys.readouterr().out
    assert f": {', '.join(LEFT_OUT[name])}.\n" in said
    assert (f"rl-mind check {name}.py" in said) == (name not in UNCHECKABLE)
    compile(exercise, name, "exec")

    restored, lines = exercise, plain.splitlines(keepends=True)
    code = ast.unparse(ast.parse(exercise))
    for each in LEFT_OUT[name]:
        whole, stub = functions(plain)[each], functions(exercise)[each]
        assert ast.get_docstring(stub) == ast.get_docstring(whole)
        assert len(stub.body) == 2
        assert [x for x in map(ast.unparse, whole.body[1:]) if x in code] == []
        body = "".join(lines[whole.body[0].end_lineno : whole.end_lineno])
        restored = restored.replace(STUB, body, 1)
    assert restored == plain
    # No comment of a body is left, before its stub or after it.
    assert len(re.findall(f'"""\n{STUB}\n\n\\S', exercise)) == len(LEFT_OUT[name])


def test_decorators_and_signatures_stay_and_comments_go():
    head = '@decorated\ndef a_loss(\n    x,  # Kept.\n):\n    """One.\n\n    Two.\n    """\n'
    other = "\n\ndef losses():\n    def inner_loss():\n        return 1\n"
    source = f"{head}    # A hint.\n    return (\n        x  # Another.\n    )\n{other}"
    assert as_exercise(source) == (head + STUB + other, ["a_loss"])


def test_an_exercise_stops_at_the_first_function_to_write(monkeypatch):
    main(["copy", "plain_dqn", "--exercise"])
    monkeypatch.setattr(sys, "argv", ["plain_dqn.py", "--warmup", "8", "--quiet"])
    with pytest.raises(NotImplementedError) as stop:
        runpy.run_path("plain_dqn.py", run_name="__main__")
    assert stop.traceback[-1].name == "td_target"


# The other tables are refused for their discrete observations, as q_learning is.
@pytest.mark.parametrize(
    "name", sorted({*UNCHECKABLE} - {"bandit", "dyna_q", "monte_carlo", "sarsa"})
)
def test_the_examples_that_are_said_to_have_no_check_have_none(name):
    main(["copy", name])
    with pytest.raises(SystemExit, match="2"):
        main(["check", f"{name}.py"])


def test_an_example_with_nothing_to_leave_out_is_refused():
    with pytest.raises(SystemExit, match="compare has no target or loss"):
        main(["copy", "compare", "--exercise"])
    assert not list(Path().iterdir())


def test_a_students_work_is_not_overwritten():
    Path("sac.py").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["copy", "sac", "--exercise"])
    assert Path("sac.py").read_text() == "mine"
