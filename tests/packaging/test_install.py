"""Built wheels, installed outside the checkout."""

import json
import zipfile

import pytest
from packaging.requirements import Requirement

from clean_env import CleanEnv, run
from release import try_wheel
from tests.packaging.scratch import copy_repository, installed
from workspace import META, NAMES, ROOT, Distribution, Refusal

BRINGS = {
    "rl-mind-core": {"rl-mind-core"},
    "rl-mind-envs": {"rl-mind-envs"},
    "rl-mind-collect": {"rl-mind-core", "rl-mind-collect"},
    "rl-mind-eval": {"rl-mind-core", "rl-mind-collect", "rl-mind-eval"},
    "rl-mind": set(NAMES),
}
LACKS = {
    "rl-mind-core": {"gymnasium"},
    "rl-mind-envs": {"torch", "matplotlib", "pygame-ce"},
    "rl-mind-collect": {"matplotlib"},
    "rl-mind-eval": {"matplotlib", "scipy", "tensorboard", "pillow"},
    "rl-mind": {"ray", "mujoco", "ipywidgets"},
}
FLAT_MODULES = "collectors core data env envs evaluation mazemdp_env nn notebook profiles rendering"


def environment_for(folder, *requirements):
    env = CleanEnv(folder / "env")
    env.borrow(map(Requirement, requirements))
    return env


def wheel_of(name, index):
    (wheel,) = index.folder.glob(f"{name.replace('-', '_')}-*.whl")
    return wheel


@pytest.mark.parametrize("name", NAMES)
def test_each_distribution_works_with_only_its_declared_needs(name, wheels, tmp_path):
    env = environment_for(tmp_path, name)
    report = try_wheel(name, wheel_of(name, wheels), env, wheels)
    assert report.endswith(f"{name} {Distribution(name).version} works.")
    assert installed(env).keys() & set(NAMES) == BRINGS[name]
    assert not installed(env).keys() & LACKS[name]


def test_with_only_the_wheels_the_command_learns_cartpole_and_shows_it(wheels, tmp_path):
    env = environment_for(tmp_path, META)
    env.install(*wheels.pip_options, META)
    (folder := tmp_path / "empty").mkdir()
    command = env.executable.with_stem("rl-mind")
    trained = json.loads(run(command, "train", "ppo", cwd=folder))
    played = json.loads(run(command, "play", "--video", cwd=folder).splitlines()[-1])
    assert played["mean_return"] == trained["mean_return"] >= 475
    assert len(list(folder.glob("outputs*/ppo-*/videos/*.mp4"))) == 1


def test_an_undeclared_import_fails_there(tmp_path):
    env = environment_for(tmp_path, "rl-mind-envs")
    assert env.python("-c", "import numpy; print(numpy.ones(2).sum())") == "2.0\n"
    for module in ("torch", "rl_mind"):
        with pytest.raises(Refusal, match=f"No module named '{module}'"):
            env.python("-c", f"import {module}")


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [("", set(NAMES)), ("#subdirectory=packages/rl-mind-envs", {"rl-mind-envs"})],
    ids=["all five", "envs alone"],
)
def test_install_from_a_git_url(fragment, expected, tmp_path):
    url = f"git+{copy_repository(tmp_path / 'repository').as_uri()}{fragment}"
    env = environment_for(tmp_path, *expected, "hatchling")
    env.install("--no-index", "--no-cache-dir", "--no-build-isolation", url)
    assert installed(env).keys() & set(NAMES) == expected
    assert "works" in env.python(ROOT / ".ci" / "smoke.py", "rl-mind-envs")


def monolithic_wheel(folder):
    """A stand-in for rl-mind 0.4.0: one distribution, with a flat file for each module."""
    info = "rl_mind-0.4.0.dist-info"
    files = {f"rl_mind/{name}.py": "FLAT = True\n" for name in ["__init__", *FLAT_MODULES.split()]}
    files["rl_mind/py.typed"] = ""
    files[f"{info}/METADATA"] = "Metadata-Version: 2.1\nName: rl-mind\nVersion: 0.4.0\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    path = folder / "rl_mind-0.4.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


def test_an_upgrade_over_the_monolithic_layout_leaves_exactly_the_new_files(wheels, tmp_path):
    env = environment_for(tmp_path, META)
    env.install("--no-index", monolithic_wheel(tmp_path))
    assert env.python("-c", "from rl_mind.core import FLAT; print(FLAT)") == "True\n"

    env.install("--upgrade", *wheels.pip_options, META)

    present = {
        file.relative_to(env.site_packages).as_posix()
        for file in (env.site_packages / "rl_mind").rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    shipped = [name for each in NAMES for name in shipped_files(wheel_of(each, wheels))]
    # Sorted lists, not sets: a file that two wheels ship goes when either is uninstalled.
    assert sorted(present) == sorted(shipped)
    assert "works" in env.python(ROOT / ".ci" / "smoke.py", "rl-mind-envs")


def shipped_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if name.startswith("rl_mind/")]
