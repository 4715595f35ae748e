"""Reading the actions that a program learned on `Match` and on `Forks`."""

import numpy as np

from ._inside import Watch
from ._ladder import Suspicion, runs_for_nothing
from ._tasks import Match
from ._trial import Numbers, Trial

TOLERANCE = 0.2


def judge_match(trial: Trial, watch: Watch) -> Suspicion | None:
    """None if the actions are right, and nothing was amiss while they were learned."""
    moves = trial.moves.mean(0)
    is_discrete = moves.shape[1] == 1
    best, log = Match.best(trial.setting.body), _training_log(trial)
    facts: dict[str, object] = {"right": _words(best), "got": _words(moves), "steps": trial.steps}
    facts["answers"] = f"its actions in four states were {facts['got']}, for {facts['right']}"

    def is_right(moves: Numbers) -> bool:
        # A wide Gaussian's mean rightly lies beyond the best action, since its draws are clipped.
        return bool(((moves / best > 0.6) & (moves / best < 1.8)).all())

    if trial.mixes_rows:
        return Suspicion("mixes-rows", facts | {"function": trial.mixes_rows}, runs=1)
    if stale := _stale_observation(log):
        return Suspicion(stale, facts)
    if is_discrete and not watch.draws_actions and np.ptp(trial.moves, axis=0).any():
        return Suspicion("wrong-exploration act", facts, runs=1)
    if is_right(moves):
        if is_discrete and not watch.draws_actions and _grows_random(log):
            return Suspicion("wrong-exploration", facts)
        return None
    if not is_discrete and (suspicion := _wrong_scale(moves, best, facts)):
        return suspicion
    late = log[-len(log) // 5 :]
    falls_short = (moves / best).min() < (-0.5 if is_discrete else 0.3)
    if falls_short and len(late) >= 100 and is_right(_mean_moves(late)):
        return Suspicion("evaluation-mismatch", facts)
    slope = (moves * best).mean(0) / (best**2).mean(0)  # 1 if right, 0 if blind, -1 if opposed.
    is_stuck = not is_discrete and np.abs(moves).mean() > 0.9 and ((moves - best) ** 2).mean() > 0.9
    if slope.mean() < -0.75 or is_stuck:
        return Suspicion("wrong-sign", facts, runs=3 if slope.mean() > -0.75 else 2)
    if slope.mean() < (0.75 if is_discrete else 0.15):
        return _untrained(trial, watch, facts)
    return Suspicion(None, facts)


def _untrained(trial: Trial, watch: Watch, facts: dict[str, object]) -> Suspicion:
    updates, total = trial.trained["act"], trial.updates.total
    # Weights may be updated by hand, with no optimiser.
    if not total and (not watch.rounds or trial.updates.has_changed_nothing()):
        return Suspicion("not-trained no-step", facts)
    if total and trial.is_untrained("act"):
        return Suspicion("not-trained weights", facts | {"updates": updates, "total": total})
    return Suspicion("not-trained", facts, runs_for_nothing(total))


def _wrong_scale(moves: Numbers, best: Numbers, facts: dict[str, object]) -> Suspicion | None:
    actions, wanted = _in_env_units(moves), _in_env_units(best)
    if np.abs(actions - best).max() < TOLERANCE:
        return Suspicion("action-not-scaled act", facts)
    if np.abs(moves - wanted.clip(-1, 1)).max() < TOLERANCE:
        return Suspicion("wrong-stored-action twice", facts)
    # How far down tanh reaches if it is left alone, or only multiplied.
    reach = -actions[best[:, 1] < 0, 1].mean()
    for wall in (1, *Match.high, (Match.high[1] - Match.low[1]) / 2):
        if 0.8 < reach / wall < 1.01 and (moves * best).mean() > 0.04:
            short = {f"{wall}": np.log(-wanted[:, 1].min() / reach)}
            return Suspicion("action-not-scaled", facts | {"wall": wall}, errors=short, drift=0.05)
    return None


def _training_log(trial: Trial) -> Numbers:
    """`[steps, 3 + action_dim]`, in order of time, without environments that only evaluated."""
    logs = [env.log for env in trial.setting.envs if isinstance(env, Match)]
    longest = max(map(len, logs), default=0)
    rows = [row for rows in zip(*(x for x in logs if len(x) > 0.7 * longest)) for row in rows]  # noqa: B905
    return np.array(rows, np.float64).reshape(-1, 3 + trial.moves.shape[-1])


def _mean_moves(log: Numbers, column: int = 0) -> Numbers:
    """`[4, action_dim]`, by the state in `column`."""
    shown = np.eye(4)[log[:, column].astype(int)]
    means: Numbers = shown.T @ log[:, 3:] / shown.sum(0).clip(1)[:, None]
    return means


def _stale_observation(log: Numbers) -> str | None:
    """Did the actions depend on an earlier state, and hardly on the current one?"""
    late = log[len(log) // 2 :]
    for key, is_first in (("stale-observation", 0), ("stale-observation reset", 1)):
        rows = late[late[:, 2] == is_first]
        if len(rows) >= 50 and (spread := rows[:, 3:].var(0).sum()):
            current, stale = (_mean_moves(rows, x).var(0).sum() / spread for x in (0, 1))
            if stale > 0.1 + 3 * current and stale * len(rows) > 25:
                return key
    return None


def _grows_random(log: Numbers) -> bool:
    """Did the agent at first repeat its action in a state, and in the end hardly ever?"""
    if len(log) < 1000:
        return False
    windows = np.array_split(log[: len(log) // 2], min(len(log) // 400, 10))
    early, late = max(map(_persistence, windows)), _persistence(log[-len(log) // 4 :])
    return late < 0.25 and early > late + 0.3


def _persistence(log: Numbers) -> float:
    """1 if each discrete move is the last one made in that state, and 0 if moves are random."""
    by_state = log[log[:, 0].argsort(kind="stable"), 3]
    return float((by_state[1:] * by_state[:-1]).mean())


def _in_env_units(moves: Numbers) -> Numbers:
    return np.asarray(Match.low + (moves + 1) / 2 * (Match.high - Match.low), np.float64)


def _words(moves: Numbers) -> str:
    if moves.shape[1] == 1:
        return ", ".join(f"{round((x + 1) / 2, 2):g}" for x in moves[:, 0])
    return ", ".join(f"({x:.2f}, {y:.2f})" for x, y in _in_env_units(moves))


def judge_forks(trial: Trial, watch: Watch) -> Suspicion | None:
    """None if the policy weighs a reward now against one a step later as the discount says."""
    moves = trial.moves.mean(0)[:6, 0]
    waits, takes, counts_now = scores = (moves[:3] - moves[3:]) / 2
    facts: dict[str, object] = {"answers": "it did not settle on the better side of each fork"}
    if scores.min() > 0.15:
        return None
    if waits < -0.3 and min(takes, counts_now) > 0.15:
        if watch.draws_actions:
            return Suspicion("wrong-target short-sighted", facts, runs=3)
        return Suspicion("no-bootstrap short-sighted", facts, runs=3)
    if counts_now < -0.3:
        return Suspicion("wrong-target later-only", facts)
    if takes < -0.3 and waits > 0.15:
        return Suspicion("wrong-discount forks", facts)
    return Suspicion(None, facts)
