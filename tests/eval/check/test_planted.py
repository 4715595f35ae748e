"""A few right programs and planted bugs. `tests/benchmarks/checker.py` has the full table."""

import gymnasium as gym
import pytest
import torch

from rl_mind.check import check
from rl_mind.check._check import _look_inside, program_of
from tests.benchmarks.planted import (
    EXPECTED,
    PROGRAMS,
    Case,
    planted_bugs,
    right_programs,
    script_bugs,
)

BUGS = {f"{case.path.stem} {case.kind}": case for case in planted_bugs("tuning")}


def report_on(case, **options):
    program = case.load()
    return check(program.train, program.ACTIONS, **options)


def edited(name, *edits):
    return Case(PROGRAMS / "tuning" / f"{name}.py", None, edits)


def seen_inside(case):
    program = case.load()
    watch, _, findings = _look_inside(program_of(program.train, program.ACTIONS, 30), 0, None)
    assert watch.rounds and not watch.blind_to
    return [finding.name for finding in findings]


@pytest.mark.parametrize("group", ["tuning", "held_out"])
def test_every_bug_can_be_planted(group):
    for case in planted_bugs(group):
        assert case.kind in EXPECTED and case.source() != case.path.read_text()


def test_every_bug_can_be_planted_in_its_script():
    for case in script_bugs():
        assert case.kind in EXPECTED and case.source() != case.edited.read_text("utf-8")


@pytest.mark.parametrize(
    ("bug", "code"),
    [
        ("dqn_deque td-broadcast", "(q - target)"),
        ("dqn_deque argmax-for-max", ".argmax(dim=1)"),
        ("dqn_deque target-too-fast", "target_net(next_states)"),
        ("ddpg td-broadcast", "y = reward +"),
        ("ddpg target-is-online", "p_target.data.copy_"),
        ("td3 no-zero-grad", "pi_opt.step()"),
        ("sac_fixed_alpha log-prob-not-summed", "F.mse_loss"),
        ("sac_fixed_alpha entropy-sign", "torch.tanh(u)"),
        ("sac_fixed_alpha tanh-correction", "torch.tanh(u)"),
        ("sac_learned_alpha tanh-correction", "z.tanh()"),
        ("a2c_nstep policy-broadcast", "actor_loss ="),
        ("a2c_nstep advantage-not-detached", "actor_loss ="),
        ("a2c_nstep entropy-sign", "dist.entropy()"),
        ("a2c_nstep wrong-axis", "torch.softmax"),
        ("ppo_normalised old-log-prob-recomputed", "ratio.clamp"),
        ("ppo_gaussian log-prob-not-summed", "ratio * adv"),
        ("reinforce_batch rsample-in-score", "gaussian.log_prob"),
    ],
)
def test_a_bug_that_shows_inside_is_named_with_its_line(bug, code):
    case = BUGS[bug]
    (finding,) = report_on(case).findings
    assert (finding.name, finding.file) == (EXPECTED[case.kind], str(case.path))
    assert code in case.source().splitlines()[finding.line - 1]


@pytest.mark.parametrize(
    "bug",
    [
        "dqn_deque time-limit-ends",
        "dqn_deque observation-not-advanced",
        "dqn_deque wrong-epsilon",
        "dqn_deque target-is-online",
        "dqn_dueling_vector dueling-batch-mean",
        "dqn_dueling_vector wrong-epsilon",
        "ppo_normalised evaluation-statistics",
    ],
)
def test_a_bug_that_shows_in_a_whole_run_is_named_alone(bug):
    report = report_on(BUGS[bug])
    assert [finding.name for finding in report.findings] == [EXPECTED[BUGS[bug].kind]], report
    assert (report.passed, report.verdict) == (False, "failed")


@pytest.mark.parametrize("bug", ["td3 wrong-stored-action", "ppo_gaussian wrong-stored-action"])
def test_a_wrong_stored_action_shows_inside(bug):
    assert seen_inside(BUGS[bug]) == ["wrong-stored-action"]


def test_a_broadcast_is_followed_through_a_detach():
    def train(task):
        env, critic = gym.make(task.env), torch.nn.Linear(7, 1)
        optimizer = torch.optim.SGD(critic.parameters(), 0.01)
        for _ in range(task.steps):
            env.reset(), env.step(0)
            target = torch.rand(8) + critic(torch.rand(8, 7))
            optimizer.zero_grad()
            (critic(torch.rand(8, 7)) - target.detach()).square().mean().backward()
            optimizer.step()

    assert [x.name for x in check(train, "discrete").findings] == ["broadcast"]


def test_a_critic_that_is_copied_at_every_update_shows_inside():
    copying = "        q_opt.step()\n        q_targ.load_state_dict(q.state_dict())\n"
    assert seen_inside(edited("td3", ("        q_opt.step()\n", copying))) == ["target-not-delayed"]


def test_soft_update_on_one_network_is_named_with_its_line():
    case = edited("sac_learned_alpha", ("copy.deepcopy(critics)", "copy.copy(critics)"))
    (finding,) = report_on(case, steps=400).findings
    assert finding.name == "target-not-delayed"
    assert "soft_update(" in case.source().splitlines()[finding.line - 1]


def test_networks_that_are_built_anew_in_each_episode_are_not_trained():
    again = "            state, _ = env.reset()\n"
    rebuilt = "q_net = copy.deepcopy(target_net); optimizer = torch.optim.Adam(q_net.parameters())"
    never = ("TARGET_EVERY = 100", "TARGET_EVERY = 10**9")
    case = edited("dqn_deque", (again, f"{again}            {rebuilt}\n"), never)
    assert [finding.name for finding in report_on(case).findings] == ["not-trained"]


def test_a_clip_that_holds_nothing_back_shows_inside():
    assert seen_inside(edited("ppo_normalised", ("torch.max(", "torch.min("))) == ["wrong-clip"]


def test_a_target_that_is_left_out_of_the_update_shows_inside():
    case = edited("td3", ("            polyak(pi, pi_targ)\n", ""))
    assert seen_inside(case) == ["no-bootstrap"]


def test_a_target_update_that_runs_the_wrong_way_is_named():
    swap = "target_net.load_state_dict(q_net.", "q_net.load_state_dict(target_net."
    (finding,) = report_on(edited("dqn_deque", swap)).findings
    assert finding.name == "no-bootstrap" and "wrong way" in finding.title and finding.line


def test_two_bugs_that_show_inside_are_both_listed():
    case = edited("dqn_deque", *BUGS["dqn_deque td-broadcast"].edits, ("optimizer.zero_grad()", ""))
    assert [x.name for x in report_on(case).findings] == ["broadcast", "stale-gradients"]


@pytest.mark.parametrize("case", right_programs("tuning")[1::2], ids=lambda case: case.path.stem)
def test_a_right_program_shows_nothing_inside(case):
    assert seen_inside(case) == []


LOOKALIKES = {
    "gradients cleared after the step": edited(
        "dqn_deque",
        ("    optimizer.zero_grad()\n", ""),
        ("optimizer.step()", "optimizer.step(); optimizer.zero_grad(set_to_none=False)"),
    ),
    "gradients summed over two losses": edited(
        "dqn_deque", ("loss.backward()", "loss.backward(retain_graph=True); loss.backward()")
    ),
    "a broadcast that is only logged": edited(
        "dqn_deque", ("    optimizer.step()", "    optimizer.step(); (q[:, None] - target).mean()")
    ),
    "a broadcast sum whose mean is the same": edited(
        "sac_fixed_alpha", ("(alpha * log_pi - min_q", "(alpha * log_pi[:, 0] - min_q")
    ),
    "noise that is an outer product": edited(
        "dqn_deque",
        ("(q - target) **", "(q - target + noisy(q_net[2].weight)) **"),
        (
            "def learn(",
            "noisy = lambda w: (w * (torch.rand(64, 1) * torch.rand(64))).mean()\ndef learn(",
        ),
    ),
    "a target that is copied after each episode": edited(
        "dqn_deque",
        ("TRAIN_EVERY = 2", "TRAIN_EVERY = 10"),
        ("step % TARGET_EVERY == 0", "terminated"),
    ),
    "an objective that is maximised": edited(
        "a2c_nstep", ("eps=1e-5)", "eps=1e-5, maximize=True)"), ("loss.back", "(-loss).back")
    ),
    "one update for each rollout": edited(
        "ppo_normalised", ("EPOCHS, MINIBATCH = 4, 64", "EPOCHS, MINIBATCH = 1, 128")
    ),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_like_a_bug_is_let_be(name):
    assert seen_inside(LOOKALIKES[name]) == []


def test_a_right_program_passes():
    report = report_on(edited("dqn_deque"))
    assert report.verdict == "passed" and len(report.checked) == 3 and not report.unchecked, report


def test_reinforce_may_standardise_each_episode_and_is_not_judged_on_time_limits():
    standardised = "(returns - returns.mean()) / (returns.std() + 1e-7)"
    report = report_on(edited("reinforce_episode", ("(returns - baseline)", standardised)))
    assert report.verdict == "passed", report
    assert "time limits" in report.unchecked[0]
