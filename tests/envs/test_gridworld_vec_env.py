"""GridWorld under `VecEnv`. Skipped where rl-mind-envs is installed alone."""

import numpy as np
import pytest

import rl_mind.envs

torch = pytest.importorskip("torch")
VecEnv = pytest.importorskip("rl_mind.env").VecEnv
Evaluator = pytest.importorskip("rl_mind.evaluation").Evaluator


def assert_step_alike(fast, slow, actions):
    got, expected = fast.step(actions), slow.step(actions)
    for field in ("obs", "next_obs", "reward", "terminated", "truncated"):
        assert torch.equal(getattr(got, field), getattr(expected, field)), field
    return got


def test_training_and_evaluation_are_batched_on_one_map():
    env = VecEnv("GridWorld-MNIST-v0", 64, seed=1, n_colors=4)
    evaluator = Evaluator(VecEnv("GridWorld-MNIST-v0", 8, seed=1000, n_colors=4), every=100)
    images, labels = rl_mind.envs.load_mnist()
    crops = images[:, 7:21, 7:21].astype(np.float32) / 255
    digit = {crop.tobytes(): label for crop, label in zip(crops, labels, strict=True)}
    floors = np.random.default_rng(0).integers(0, 4, (10, 10))
    for copies in (env, evaluator.env):
        right = torch.ones(copies.num_envs, dtype=torch.long)
        walk = [copies.reset(), *(copies.step(right).obs for _ in range(8))]
        seen = np.array([[digit[row.tobytes()] for row in obs.numpy()] for obs in walk])
        assert (floors[1, 1:] == seen.T).all()
        assert copies.backend == "batched"


@pytest.mark.parametrize("name", ["OneHot", "MNIST", "Tabular"])
@pytest.mark.parametrize("same_step_reset", [False, True])
def test_batched_equals_sync_before_and_after_a_look_at_the_copies(name, same_step_reset):
    world = {"h": 3, "w": 3, "n_colors": 3, "pos_agent": np.ones((3, 3)), "max_episode_steps": 12}
    fast, slow = (
        VecEnv(f"GridWorld-{name}-v0", 6, 1, same_step_reset, backend=backend, **world)
        for backend in ("batched", "sync")
    )
    assert torch.equal(fast.reset(), slow.reset())
    actions = torch.from_numpy(np.random.default_rng(0).integers(0, 4, (60, 6)))
    steps = [assert_step_alike(fast, slow, batch) for batch in actions[:30]]
    assert any(step.terminated.any() for step in steps)
    assert any(step.truncated.any() for step in steps)
    np.testing.assert_equal(*([one.see_pos for one in env.gym_unwrapped] for env in (fast, slow)))
    for batch in actions[30:]:
        assert_step_alike(fast, slow, batch)
