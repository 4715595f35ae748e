"""No result outlives the code that made it, and no stranger's code runs unasked."""

import importlib
import json
import pickle
import shutil
import sys
from argparse import Namespace
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch

from rl_mind import checkpoint
from rl_mind._common.code._importing import fresh_modules
from rl_mind.actors import EpsilonGreedy
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import UsageError, load_best, load_results, play, sweep
from tests.collect.toys import Threshold
from tests.faults.scripts import PPO, SAC, command, edit, files, last_line, python

STUDY = """
import torch
import helper
from helper import SHIFT
from rl_mind.evaluation import EvalResult
from rl_mind.experiment import sweep

SCALE, SETTINGS, calls = 1, {"bonus": 0}, []

class Learner:
    @torch.no_grad()
    def score(self):
        return helper.base() * SCALE + SETTINGS["bonus"] + SHIFT

def train(config, seed):
    '''Scores.'''
    from pkg import lazy
    calls.append(seed)
    return [EvalResult(1, torch.tensor([Learner().score() + lazy.EXTRA + 0.5]), True)]

def show(results):
    print([run.history[0].mean for run in results["a"]])

show(sweep(train, {"a": {}}, range(2), "study", n_jobs=1))
"""


RESUMING = """
from pathlib import Path
from rl_mind import Evaluator, VecEnv
from rl_mind.experiment import RunConfig, TrainingRun, sweep
from tests.collect.toys import Dice, Threshold

def train(_, seed):
    config = RunConfig(steps=4, out=Path("run"), resume=Path("run").exists(), quiet=True)
    steps, evaluator = 0, Evaluator(VecEnv(Dice, 2, 0), 2)
    with TrainingRun("own", config, evaluator, Threshold()) as run:
        while run.running(steps):
            steps += 2
    return evaluator

results = sweep(train, {"a": {}}, [0], "study", n_jobs=1, on_code_change="rerun")
"""


@pytest.fixture
def study(write, capsys):
    write("study.py", STUDY)
    write("helper.py", "import nets\nSHIFT = 0\ndef base():\n    return nets.WIDTH  # Ten.\n")
    write("nets.py", "WIDTH = 10\n")
    write("pkg/lazy.py", "EXTRA = 0\n")

    def run():
        for name in ("pkg", "pkg.lazy"):
            sys.modules.pop(name, None)
        return python("study.py")["calls"], json.loads(capsys.readouterr().out)

    assert run() == ([0, 1], [10.5, 10.5])
    return run


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("study.py", "+ 0.5", "+ 1.5", "train"),
        ("study.py", "+ SHIFT", "+ SHIFT + 1", "Learner.score"),
        ("study.py", "= 1, {", "= 1.1, {", "SCALE"),
        ("study.py", '"bonus": 0', '"bonus": 1', "SETTINGS"),
        ("helper.py", "nets.WIDTH", "nets.WIDTH + 1", "helper.py"),
        ("nets.py", "10", "11", "nets.py"),
        ("pkg/lazy.py", "0", "1", "pkg/lazy.py"),
    ],
)
def test_a_sweep_refuses_results_of_other_code_and_names_the_ways_on(file, old, new, named, study):
    edit(file, old, new)
    before = files("study")
    with pytest.raises(ValueError, match=rf'{named}.*"rerun".*"keep"'):
        study()
    edit("study.py", "n_jobs=1", 'n_jobs=1, on_code_change="keep"')
    assert study() == ([], [10.5, 10.5]) and files("study") == before
    edit("study.py", '"keep"', '"rerun"')
    assert study() == ([0, 1], [11.5, 11.5])
    assert study() == ([], [11.5, 11.5])
    assert len(load_results("study")["a"]) == len(list(Path().glob("study/a/replaced-*/*"))) == 2


def test_another_files_train_of_the_same_text_is_other_code(write):
    for name, score in (("helper", 1.0), ("nets", 2.0)):
        write(
            f"{name}.py",
            f"import torch\nfrom rl_mind import EvalResult\nX = {score}\n"
            "def train(*_):\n    return [EvalResult(1, torch.tensor([X]), True)]",
        )
    sweep(importlib.import_module("helper").train, {"a": {}}, [0], "study", n_jobs=1)
    with pytest.raises(ValueError, match="the module of train"):
        sweep(importlib.import_module("nets").train, {"a": {}}, [0], "study", n_jobs=1)


def test_more_seeds_other_figures_and_comments_are_no_change(study):
    edit("study.py", "range(2)", "range(3)", "print([", "print(sorted([", '"a"]])', '"a"]]))')
    edit("study.py", "Scores.", "Gives a score.", "\ndef train", "\n# A comment.\n\ndef train")
    edit("helper.py", "# Ten.", "# The width.")
    assert study() == ([2], [10.5] * 3)


@pytest.mark.parametrize(
    "setting",
    [
        "X = argparse.Namespace(k={})",
        "class Own: pass\nX = Own()\nX.k = {}",
        "X = [torch.nn.Tanh(), torch.nn.ReLU()][{}]",
        "X = [torch.abs, torch.neg][{}]",
        "X = enum.Enum('Mode', 'A B')(1 + {})",
        "X = pathlib.Path('{}.txt')",
        "class X(torch.nn.Module):\n    if {}:\n        def forward(self): pass",
        "import helper as X\nX.k = {}",
    ],
)
def test_any_object_that_train_reads_counts_and_no_other(setting, write):
    write("helper.py", "k = 0")
    source = f"""
import argparse, enum, pathlib, random, torch, rl_mind.experiment
lr = random.random()
{setting}
def train(config, seed):
    assert not config or (X.k, config.lr)
    return [rl_mind.EvalResult(1, torch.ones(1), True)]
rl_mind.experiment.sweep(train, dict(a=dict()), [0], "study", n_jobs=1)"""
    for _ in range(2):
        exec(source.format(0), {"__name__": "__main__"})
    with pytest.raises(ValueError, match=r"has changed.*\.[Xk]"):
        exec(source.format(1), {"__name__": "__main__"})


def test_a_rerun_does_not_carry_on_the_old_codes_run(write):
    write("algo.py", RESUMING)
    assert not python("algo.py")["results"].failures
    edit("algo.py", "+= 2", "+= 1")
    with pytest.warns(UserWarning, match="runs failed"):
        assert "Other code began the run" in python("algo.py")["results"].failures[0].traceback
    shutil.rmtree("run")
    assert not python("algo.py")["results"].failures


def test_code_without_a_file_is_seen_too():
    source = STUDY.replace("import helper", "").replace("from helper import SHIFT", "SHIFT = 0")
    source = source.replace("from pkg import lazy", "").replace("helper.base()", "10")
    source = source.replace("lazy.EXTRA", "0")
    exec(source, {"__name__": "__main__"})
    exec(source, {"__name__": "__main__"})
    with pytest.raises(ValueError, match=r"Learner\.score"):
        exec(source.replace("10 *", "11 *"), {"__name__": "__main__"})


def test_a_file_that_was_edited_but_not_reloaded_does_not_run_as_new_code(write):
    write(
        "algo.py",
        STUDY.partition("import helper")[0] + "from rl_mind import EvalResult\n"
        "def train(config, seed):\n    return [EvalResult(1, torch.ones(1), True)]\n",
    )
    write("data.txt", "1")
    algo, configs = importlib.import_module("algo"), {"a": {"data": Path("data.txt")}}
    sweep(algo.train, configs, [0], "study", n_jobs=1)
    write("data.txt", "2")
    with pytest.raises(ValueError, match=r"the file data\.txt"):
        sweep(algo.train, configs, [0], "study", n_jobs=1)
    edit("algo.py", "ones", "zeros")
    with pytest.raises(ValueError, match="edited since this process imported it"):
        sweep(algo.train, configs, [0], "study", n_jobs=1, on_code_change="rerun")
    algo = importlib.reload(algo)
    results = sweep(algo.train, configs, [0], "study", n_jobs=1, on_code_change="rerun")
    assert results["a"][0].history[0].mean == 0


@pytest.fixture
def two_files(write):
    """A copy of SAC whose actor's class is in a second file, which reads a third."""
    command("copy sac")
    head, _, rest = Path("sac.py").read_text("utf-8").partition("class Policy")
    policy, _, tail = rest.partition("class Critic")
    write(
        "nets.py", f"{head}from helper import LOWEST\nclass Policy{policy}".replace("-20", "LOWEST")
    )
    write("helper.py", "LOWEST = -20\n")
    write("sac.py", f"{head}from nets import Policy\nclass Critic{tail}")


def test_a_folder_keeps_every_file_and_notices_an_edit(two_files, tmp_path, monkeypatch, capsys):
    python(f"sac.py {SAC} --out run")
    kept = {x.name: x.read_bytes() for x in Path("run/code").iterdir()}
    assert kept == {x: Path(x).read_bytes() for x in ("nets.py", "helper.py")}
    edit("helper.py", "-20", "-10")
    python("sac.py --resume --out run --steps 192")
    out, err = capsys.readouterr()
    assert "The code has changed" in err and str(Path("run/code/helper.py")) in err
    assert Path("run/code-until-128/helper.py").read_bytes() == kept["helper.py"]
    folder = shutil.move("run", tmp_path / "elsewhere")
    edit("nets.py", "class Policy", "raise SystemExit\nclass Policy")
    assert play(folder)["mean_return"] == json.loads(out.splitlines()[-1])["mean_return"]
    assert "nets" not in sys.modules


def test_each_file_resumes_its_own_run():
    command("copy sac")
    shutil.copy("sac.py", "sac_ln.py")
    edit("sac_ln.py", "2 * env.action_dim])", "2 * env.action_dim], nn.Tanh())")
    python(f"sac.py {SAC}")
    (theirs,) = Path("outputs").iterdir()
    with pytest.raises(SystemExit, match="another file began"):
        python(f"sac_ln.py {SAC} --resume")
    Path("other").mkdir()
    with pytest.raises(SystemExit, match="another file began"):
        python(f"{shutil.copy('sac_ln.py', 'other/sac.py')} {SAC} --resume")
    python(f"sac_ln.py {SAC}")
    (own,) = set(Path("outputs").iterdir()) - {theirs}
    python(f"sac.py {SAC} --resume --steps 160")
    python(f"sac_ln.py {SAC} --resume --steps 192")
    steps = [json.loads((x / "result.json").read_text())["steps"] for x in (theirs, own)]
    assert steps == [160, 192]


def test_only_own_runs_and_shipped_examples_play_unasked(two_files, tmp_path, monkeypatch, capsys):
    command(f"train ppo {PPO} --out shipped")
    edit("helper.py", "LOWEST", "print('it ran')\nLOWEST")
    python(f"sac.py {SAC} --out theirs")
    shutil.copytree("theirs", "tampered")
    edit("tampered/code/helper.py", "-20", "-21")
    with pytest.raises(UsageError, match="trust=True"):
        load_best("tampered")
    like = load_best("theirs")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    monkeypatch.setenv("HOME", str(tmp_path / "another user"))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "another user"))
    capsys.readouterr()
    for line in ("play theirs", "train imitation --env Pendulum-v1 --expert theirs"):
        with pytest.raises(SystemExit, match="add --trust"):
            command(line)
    command("play shipped")
    assert type(load_best("theirs", like=like)) is type(like)
    assert "it ran" not in capsys.readouterr().out
    command("play theirs --trust")
    assert "it ran" in capsys.readouterr().out


def test_a_strangers_settings_import_nothing(write):
    command(f"train ppo {PPO} --out theirs")
    write("myenv.py", "open('it ran', 'w').close()")
    edit("theirs/config.json", '"CartPole-v1"', '"myenv:CartPole-v1"')
    for line in ("play theirs", "train ppo --resume --out theirs"):
        with pytest.raises(SystemExit, match="trust"):
            command(line)
    assert not Path("it ran").exists()


def test_a_script_without_its_guard_does_not_train_when_played():
    command("copy ppo")
    edit("ppo.py", 'if __name__ == "__main__":', "if True:")
    python(f"ppo.py {PPO} --out run")
    with pytest.raises(UsageError, match="starts to train when it is imported"):
        play("run")


def test_a_decayed_epsilon_is_restored():
    saved, loaded = (EpsilonGreedy(Threshold(), 1.0, 2) for _ in range(2))
    saved.epsilon = 0.05
    checkpoint.save("saved", actor=saved)
    checkpoint.load("saved", actor=loaded)
    assert loaded.epsilon == 0.05


def test_loading_leaves_the_programs_config_alone_and_keeps_kinds_of_container():
    def built(steps):
        actor = Threshold()
        actor.args, actor.config = Namespace(steps=steps), {"steps": steps}
        actor.q = defaultdict(lambda: defaultdict(lambda: deque(maxlen=2)))
        return actor

    saved, loaded = built(100), built(200)
    saved.q[0][1].append(np.ones(2))
    checkpoint.save("saved", actor=saved)
    checkpoint.load("saved", actor=loaded)
    assert loaded.args.steps == loaded.config["steps"] == 200
    assert loaded.q[0][1][0].tolist() == [1, 1] and loaded.q[0][1].maxlen == loaded.q[0][7].maxlen


def test_what_a_container_holds_is_filled_in_place():
    def tables(value):
        return {"q": torch.full((2,), value), "more": [np.full(2, value), {"counts": {"a": value}}]}

    checkpoint.save("saved", tables=tables(7.0), grown=[torch.ones(3), torch.full((2,), 2.0)])
    live, zeros = tables(0.0), torch.zeros(2)
    table, array, counts, grown = live["q"], live["more"][0], live["more"][1]["counts"], [zeros] * 2
    checkpoint.load("saved", tables=live, grown=grown)
    assert (table.tolist(), array.tolist(), counts) == ([7, 7], [7, 7], {"a": 7})
    assert live["q"] is table and [x.tolist() for x in grown] == [[1, 1, 1], [2, 2]]


WEIGHTS, sign = torch.zeros(4), 1


def leaning(obs):
    return sign * obs @ WEIGHTS


class Global(Actor):
    def forward(self, obs):
        return Action((leaning(obs) > 0).long())


@pytest.mark.parametrize("change", ["in place", "rebound", "a number"])
def test_the_best_actor_keeps_the_globals_that_it_read(change, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", torch.tensor([0.0, 0, 1, 1]))
    evaluators = [Evaluator(VecEnv("CartPole-v1", 4, 0), 0, fixed_starts=True) for _ in range(2)]
    score = evaluators[0].run_if_needed(1, Global()).mean
    if change == "in place":
        WEIGHTS.neg_()
    else:
        monkeypatch.setitem(
            globals(), *(("sign", -1) if change == "a number" else ("WEIGHTS", -WEIGHTS))
        )
    checkpoint.save("saved", evaluator=evaluators[0], actor=Global())
    checkpoint.load("saved", evaluator=evaluators[1], actor=Global())
    best = [x.best_actor for x in evaluators] + [
        pickle.loads(pickle.dumps(evaluators[0].best_actor))
    ]
    assert [evaluators[0].run(x).mean() for x in best] == [score] * 3
    assert score > 400 and evaluators[0].run(Global()).mean() < 15


SCALE, held = 2.0, Namespace(weights=torch.tensor([0.0, 0, 1, 1]))


def test_it_keeps_a_namespace_too_and_a_constant_costs_nothing(monkeypatch):
    class Holding(Actor):
        def forward(self, obs):
            return Action((obs @ held.weights > 0).long())

    class Scaled(Actor):
        def forward(self, obs):
            return Action((SCALE * obs[:, 2] > 0).long())

    evaluators = [Evaluator(VecEnv("CartPole-v1", 4, 0), 0, fixed_starts=True) for _ in range(2)]
    score = evaluators[0].run_if_needed(1, Holding()).mean
    monkeypatch.setattr(held, "weights", -held.weights)
    assert evaluators[0].run(evaluators[0].best_actor).mean() == score > 400
    evaluators[1].run_if_needed(1, Scaled())
    act = torch.compile(evaluators[1].best_actor.act, backend="eager", fullgraph=True)
    assert act(torch.ones(1, 4)).tolist() == [1]


def test_a_package_plays_with_its_entry_points_and_its_data(write, capsys):
    write("src/pkg/__init__.py", "import gymnasium\ngymnasium.register('Own-v0', 'pkg.envs:Own')")
    write("src/pkg/data.txt", "")
    write(
        "src/pkg/envs.py",
        "from tests.collect.toys import Dice as Own\nopen(__file__[:-7] + 'data.txt').close()",
    )
    sys.path.append(str(Path("src").absolute()))
    command("copy ppo")
    edit("ppo.py", "import torch\n", "import torch, pkg\n")
    edit("ppo.py", '"CartPole-v1"', '"Own-v0"')
    with fresh_modules({"pkg"}):
        python(f"ppo.py {PPO} --out run")
    assert play("run")["mean_return"] == last_line(capsys)["mean_return"]


def test_evaluating_leaves_an_actors_own_generator_alone():
    class Drawing(Actor):
        def forward(self, obs):
            return Action(torch.from_numpy(self.generator.integers(2, size=len(obs))))

    actor, evaluator = Drawing(), Evaluator(VecEnv("CartPole-v1", 8, 0), 0, fixed_starts=True)
    actor.generator = np.random.default_rng(0)
    assert evaluator.run(actor).tolist() != evaluator.run(actor).tolist()
    assert actor.generator.random() == np.random.default_rng(0).random()


def test_an_environment_in_the_current_folder_trains_and_plays_elsewhere(
    write, tmp_path, monkeypatch, capsys
):
    write(
        "myenv.py",
        """
        import gymnasium as gym
        from gymnasium.envs.classic_control import PendulumEnv

        class Point(PendulumEnv):
            pass

        gym.register("Point-v0", "myenv:Point", max_episode_steps=20)
    """,
    )
    folder = Path("run").absolute()
    sys.path.remove(str(Path.cwd()))  # As it is for the command.
    command(f"train sac {SAC} --env myenv:Point-v0 --out run")
    trained = last_line(capsys)["mean_return"]
    Path("myenv.py").unlink()
    monkeypatch.chdir(tmp_path)
    assert play(folder)["mean_return"] == trained
    with pytest.raises(SystemExit, match=r"needs myenv\.py in the current folder"):
        command("train sac --env myenv:Point-v0")
