import pytest
import torch

from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.data import PrioritizedBuffer, ReplayBuffer, SequenceBuffer, n_step_transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def results(device):
    torch.manual_seed(0)
    env = VecEnv("CartPole-v1", 4, 0, True, device=device)
    actor = RandomActor(env.action_space)
    rollout = RolloutCollector(env, actor).collect(30)
    uniform, prioritized = ReplayBuffer(50), PrioritizedBuffer(50)
    sequences = SequenceBuffer(80, 4, 2)
    uniform.add(TransitionCollector(env, actor).collect(20))
    prioritized.add(n_step_transitions(rollout, 3, 0.9))
    sequences.add(rollout)
    return [
        uniform.sample(8).obs,
        prioritized.sample(8).data.reward,
        sequences.sample(8).steps.obs,
        EpisodeCollector(env, actor).collect(2)[1].all_obs,
        Evaluator(env, 1).run(actor),
    ]


def test_a_gpu_gives_the_numbers_of_the_cpu():
    on_gpu = results("cuda")
    assert all(tensor.is_cuda for tensor in on_gpu[:-1])
    torch.testing.assert_close(on_gpu, results("cpu"), check_device=False)
