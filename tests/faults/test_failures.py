"""A failure never looks like a result, and never costs a run or blocks the corrected command."""

import errno
import json
import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from matplotlib.figure import Figure

from rl_mind import checkpoint, plots, stats
from rl_mind.check import Report, check_file
from rl_mind.collectors import TransitionCollector
from rl_mind.core import _resources
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import EvalResult, Evaluator
from rl_mind.experiment import TrainingRun, load_best, load_results, sweep
from tests.collect.toys import Dice, Threshold
from tests.faults.scripts import DQN, PPO, command, files, last_line


class Spoilt(Dice):
    steps, bad = 0, float("nan")

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        return obs, self.bad if self.steps == 100 else reward, *rest


@pytest.fixture
def saving_often(monkeypatch):
    monkeypatch.setattr("rl_mind.runs._run.SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr("rl_mind.runs._run.SHARE_OF_TIME_FOR_CHECKPOINTS", 1e9)
    monkeypatch.setitem(
        gym.registry,
        "Spoilt-v0",
        gym.envs.registration.EnvSpec("Spoilt-v0", Spoilt, disable_env_checker=True),
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"dqn {DQN} --env Spoilt-v0", "gave a reward of NaN"),
        (f"dqn {DQN} --lr 1e20", "diverged. Lower the learning rate"),
        (f"ppo {PPO} --lr 1e30", "diverged. Lower the learning rate"),
        (f"dqn {DQN} --reward-scale 1e38", "diverged"),
    ],
)
def test_a_diverged_run_stops_and_keeps_its_last_sound_checkpoint(line, cause, saving_often):
    with pytest.raises(SystemExit, match=cause):
        command(f"train {line} --out run")
    assert all(x.isfinite().all() for x in checkpoint.read("run/checkpoint", "actor").values())
    assert not Path("run/result.json").exists()


@pytest.mark.parametrize(
    "weight",
    [
        *(torch.nn.Parameter(torch.tensor(x)) for x in (torch.nan, torch.inf)),
        torch.full((2, 2), torch.nan),
        torch.full((2, 2), torch.nan).numpy(),
    ],
)
def test_a_plain_evaluator_gives_no_score_to_nan(weight):
    actor = Threshold()
    actor.register_buffer("last_loss", torch.tensor(torch.nan))
    assert Evaluator(VecEnv(Dice, 2), 0).run_if_needed(0, actor)
    actor.weight = weight
    with pytest.raises(ValueError, match="weight holds NaN"):
        Evaluator(VecEnv(Dice, 2), 0).run_if_needed(0, actor)


def test_a_run_inside_its_warm_up_says_that_it_is_untrained(capsys):
    command(f"train dqn {DQN} --warmup 300 --out run")
    out, err = capsys.readouterr()
    assert json.loads(out)["untrained"] is True and "No update changed the actor" in err
    command("train dqn --resume --out run --steps 400")
    assert "untrained" not in last_line(capsys)


def test_a_warm_up_that_is_longer_than_the_buffer_is_obeyed(capsys):
    command(f"train dqn {DQN} --warmup 300 --capacity 50")
    assert last_line(capsys)["untrained"]


def half_fails(config, seed):
    return [EvalResult(step, torch.tensor([seed / (seed < config["n"])]), True) for step in (1, 2)]


def test_every_table_test_and_figure_names_the_failed_seeds():
    with pytest.warns(UserWarning, match="5 of 20 runs failed"):
        sweep(half_fails, {"a": {"n": 5}, "b": {"n": 10}}, range(10), "study", n_jobs=1)
    results = pickle.loads(pickle.dumps(load_results("study")))
    summary, scores = stats.summary(results), stats.final_scores(results["a"])
    shown = [summary, summary.to_markdown(), summary.to_latex(), summary._repr_html_()]
    shown += [summary.to_pandas(), stats.mean(results["a"]), stats.iqm(-2 * scores)]
    shown += [stats.compare(results["b"], results["a"]), stats.compare(scores, [1, 2, 3, 4, 5])]
    shown += [stats.mean(results["a"][:5]), stats.mean(pickle.loads(pickle.dumps(scores)))]
    left, right = Figure(figsize=(12, 4)).subplots(1, 2)
    shown.append(plots.learning_curves(results, ax=left).get_legend().get_texts()[0].get_text())
    shown.append(plots.final_scores(results, ax=right).get_yticklabels()[0].get_text())
    for each in shown:
        assert "5, 6, 7, 8, 9" in str(each) and "failed" in str(each)
    assert results.to_pandas().query("failed")["seed"].tolist() == [5, 6, 7, 8, 9]
    assert "failed" not in f"{stats.mean(results['b'])} {stats.summary({'b': results['b']})}"
    assert type(scores.mean()) is type(stats.final_scores(results["b"]).mean())


def test_an_undecided_check_has_not_passed_and_has_a_status_of_its_own(monkeypatch):
    report = Report(undecided=("The values.",))
    monkeypatch.setattr("rl_mind._check_command.check_file", lambda *_, **__: report)
    with pytest.raises(SystemExit) as stop:
        command("check any.py")
    assert (report.passed, stop.value.code) == (False, 3)


def test_each_folder_is_checked_with_its_own_files(write):
    for name in ("ann", "bob"):
        write(f"{name}/helper.py", f"def loss():\n    raise RuntimeError('by {name}')")
        write(f"{name}/main.py", "import helper\ndef train(task):\n    helper.loss()")
        assert f"by {name}" in check_file(f"{name}/main.py", "discrete")
    assert "helper" not in sys.modules


def test_a_run_that_is_still_going_cannot_be_resumed(monkeypatch, saving_often):
    running, refusals = TrainingRun.running, []

    def rival():
        with pytest.raises(SystemExit, match="is still going") as refusal:
            command("train ppo --resume --out run")
        refusals.append(refusal)

    def watching(run, steps=None):
        steps = run.steps if steps is None else steps
        if steps == 64 and threading.current_thread() is threading.main_thread():
            (thread := threading.Thread(target=rival)).start()
            thread.join()
        return running(run, steps)

    monkeypatch.setattr(TrainingRun, "running", watching)
    command(f"train ppo {PPO} --out run")
    assert len(refusals) == 1


@pytest.mark.parametrize(
    ("is_extended", "room"), [(x, n) for x in (0, 1) for n in range(7 - 3 * x)]
)
def test_a_full_disk_loses_nothing_and_blocks_nothing(is_extended, room, monkeypatch, capsys):
    line, writes = f"train ppo {PPO} --out run", iter(range(99))
    if is_extended:
        command(line)
        line, result = f"{line} --resume --steps 192", Path("run/result.json").read_bytes()

    def filling(descriptor):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="No space left"):
        patch.setattr(os, "fsync", filling)
        command(line)
    if is_extended:
        assert [x.read_bytes() for x in Path("run").glob("result*")] == [result]
        assert load_best("run") is not None
    command(line + " --resume" * Path("run").exists())
    assert json.loads(Path("run/result.json").read_text())["steps"] == (192 if is_extended else 128)


@pytest.mark.parametrize("out", ["", "--out deep/run"])
def test_a_refusal_inside_the_loop_leaves_nothing(out):
    with pytest.raises(SystemExit, match="Lower its capacity"):
        command(f"train dqn {DQN} --capacity 1000000000000 {out}")
    assert not files()


def test_a_bad_minari_id_is_refused_before_any_episode(monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    command(f"train ppo {PPO} --out run")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="ends in a version"):
        patch.setattr(VecEnv, "step", None)
        command("play run --save shown --minari name")
    command("play run --episodes 2 --save shown --minari name-v0")
    assert Path("shown").exists()


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("CPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_names_a_remedy(error, monkeypatch):
    def failing(*_):
        raise error

    monkeypatch.setattr("rl_mind.collectors.RolloutCollector.collect", failing)
    with pytest.raises(SystemExit, match=r"memory has run out\. Lower"):
        command(f"train dqn {DQN}")
    assert not files()


@pytest.mark.parametrize("module", ["rl_mind.core._resources", "rl_mind.batched._size"])
def test_too_many_copies_are_refused_with_a_message(module, monkeypatch):
    monkeypatch.setattr(f"{module}._memory", lambda: 1e9)
    with pytest.raises(SystemExit, match="error: num_envs=500,000 would take"):
        command("train ppo --num-envs 500000")
    assert not files()


def test_settings_as_other_tools_write_them(capsys):
    command(f"train ppo {PPO} --seeds 2 --out run")
    trained, path = last_line(capsys), Path("run/config.json")
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)), "utf-8-sig")
    command("play run")
    assert last_line(capsys)["mean_return"] == trained["mean_returns"][0]
    command("train ppo --resume --out run --steps 160")
    for wrong in ('"many"', "null", "2.5"):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"num_envs": json.loads(wrong)}))
        with pytest.raises(SystemExit, match=r"num.envs must be a"):
            command("play run")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses a large allocation itself")
@pytest.mark.parametrize(
    ("listing", "limits"),
    [
        ("0::/", {"memory.max": "1000000000"}),
        ("0::/job/step", {"job/memory.max": "1000000000\n", "job/step/memory.max": "max\n"}),
        ("5:cpu,cpuacct:/\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000000000"}),
    ],
)
def test_a_containers_memory_limit_is_seen(listing, limits, write, monkeypatch):
    write("proc/self/cgroup", listing)
    for name, limit in limits.items():
        write(f"sys/fs/cgroup/{name}", limit)
    monkeypatch.setattr(_resources._container_limits, "__defaults__", (Path(),))
    env = VecEnv(Dice, 1, 0)
    with pytest.raises(MemoryError, match=r"there are 1\.0 GB"):
        ReplayBuffer(1e8).add(TransitionCollector(env, Threshold()).collect(1))


class Known(Dice):
    pid = staticmethod(os.getpid)


@pytest.mark.skipif(sys.platform == "win32", reason="it makes pipes behave as they do there")
def test_a_dead_worker_is_named_even_if_polling_its_pipe_raises(monkeypatch):
    def broken(*_):
        raise BrokenPipeError

    with VecEnv(Known, 1, 0, backend="async") as env:
        os.kill(env.gym_env.call("pid")[0], signal.SIGKILL)
        monkeypatch.setattr("multiprocessing.connection.Connection.poll", broken)
        with pytest.raises(RuntimeError, match=r"the worker died \(signal 9"):
            env.reset()
