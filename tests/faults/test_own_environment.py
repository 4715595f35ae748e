"""The page "Your own environment", and `--env-kwargs`."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

from rl_mind.__main__ import main
from rl_mind.examples import sac
from rl_mind.experiment import UsageError, load_best, parse_flags, play
from tests.faults.scripts import SAC, command, edit, files, last_line, python

PAGE = (Path(__file__).parents[2] / "docs" / "own-environment.md").read_text("utf-8")
ENV, EXPORT, MAKE_ENV = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
POINT = f"train sac {SAC} --env myenv:Point-v0"


@pytest.fixture(autouse=True)
def myenv(write):
    write("myenv.py", ENV)


def test_the_page_leads_to_a_policy_that_reaches_its_goal(write, capsys):
    for line in re.findall(r"```sh\nrl-mind (.*)\n```", PAGE):
        main(shlex.split(line))
    assert last_line(capsys)["mean_return"] > -6  # Standing still earns about -50.
    Path("myenv.py").unlink()
    write("export.py", EXPORT)
    python("export.py")
    assert torch.tensor(last_line(capsys)).sign().tolist() == [[1, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("words", "kwargs"),
    [
        ("size=5 hard=False name=big", {"size": 5, "hard": False, "name": "big"}),
        ("hard=true limit=null rate=1e-3", {"hard": True, "limit": None, "rate": 0.001}),
        ("goal=1,2 walls=[[1,2]] name=4x4", {"goal": (1, 2), "walls": [[1, 2]], "name": "4x4"}),
        ("path=a/b=c.txt 'name=two words'", {"path": "a/b=c.txt", "name": "two words"}),
        ("""'{"size": 5, "hard": true}'""", {"size": 5, "hard": True}),
        ("""\"{'goal': (1, 2)}\"""", {"goal": (1, 2)}),
        ("", {}),
    ],
)
def test_arguments_are_read_as_users_write_them(words, kwargs):
    config = parse_flags(sac.Config, args=["--env-kwargs", *shlex.split(words), "--seed", "3"])
    assert (repr(config.env_kwargs), config.seed) == (repr(kwargs), 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("speed 0.2", "Write name=value"),
        ("{speed:0.2}", "Write name=value"),
        ("speed=1 speed=2", "a name twice"),
        ("sped=0.2", "unexpected keyword argument 'sped'"),
        ("speed=1 --env-kwargs goal=1,1", "Give --env-kwargs once"),
        *((x, "for text") for x in ("speed=inf", "speed=FALSE", "speed=1,goal=2", "goal=[a,b]")),
        ("--env myenv.py:Point-v0", "must name a module"),
        ("--env ./myenv:Point-v0", "must name a module"),
        ("seed=3", "cannot set seed"),
    ],
)
def test_wrong_arguments_get_a_message_and_leave_nothing(words, message, capsys):
    before = files()
    with pytest.raises(SystemExit) as stop:
        command(f"{POINT} --env-kwargs {words}")
    said = f"{stop.value.code} {capsys.readouterr().err}".replace("│", "")  # It may be in a box.
    assert message in " ".join(said.split())
    assert files() == before


def test_an_argument_that_a_folder_could_not_give_back_is_refused():
    with pytest.raises(UsageError, match="make_env"):
        sac.Config(env_kwargs={"table": torch.zeros(3)})


@pytest.mark.parametrize("kwargs", ["goal=0.5,0.5", "speed=0.5", "max_episode_steps=3"])
def test_a_run_plays_and_resumes_with_its_arguments(kwargs, capsys):
    edit(
        "myenv.py", "        self.goal, ", "        assert type(goal) is tuple\n        self.goal, "
    )
    command(f"{POINT} --out plain")
    plain = last_line(capsys)["mean_return"]
    command(f"{POINT} --env-kwargs {kwargs} --out run")
    assert play("run")["mean_return"] == last_line(capsys)["mean_return"] != plain
    with pytest.raises(SystemExit, match="env_kwargs was"):
        command("train sac --resume --out run --env-kwargs speed=0.3")
    command("train sac --resume --out run --steps 192")
    assert play("run")["mean_return"] == last_line(capsys)["mean_return"]


def test_the_arguments_in_a_strangers_folder_need_trust(tmp_path):
    command(f"train sac {SAC} --env-kwargs g=5.0 --out run")
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(UsageError, match="--trust"):
        load_best("run")
    with pytest.raises(SystemExit, match="give the run's --env and --env-kwargs"):
        command("train sac --resume --out run")
    assert play("run", trust=True)["mean_return"] < 0


def test_the_pages_make_env_serves_training_and_playing_or_is_refused(capsys):
    command("copy sac")
    wrapper = "import gymnasium\nMyWrapper = lambda x: gymnasium.wrappers.ClipReward(x, 1, 1)\n"
    own = wrapper + MAKE_ENV.partition("def train")[0]
    edit("sac.py", "make_actor = Policy", f"{own}make_actor = Policy")
    with pytest.raises(SystemExit, match="another environment than it trains in"):
        python(f"sac.py {SAC}")
    assert not Path("outputs").exists()
    edit("sac.py", "Setup(config, ", "Setup(config, make_env, ")
    python(f"sac.py {SAC} --out run")
    assert play("run")["mean_return"] == last_line(capsys)["mean_return"] == 200
    assert json.loads(Path("run/config.json").read_text())["env_kwargs"] == {}


def test_an_environment_that_changes_its_argument_leaves_the_config_alone():
    edit("myenv.py", "np.array(goal), speed", "np.array(goal[:2]), goal.append(0) or speed")
    command(f"{POINT} --env-kwargs goal=[0,0] --out run")
    assert json.loads(Path("run/config.json").read_text())["env_kwargs"] == {"goal": [0, 0]}
