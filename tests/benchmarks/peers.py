"""The same work in other libraries, each used in its own fastest way. See `workloads`."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import torch

from tests.benchmarks import common


def envpool_step(name, num_envs, num_threads):
    import envpool

    env = envpool.make_gymnasium(name, num_envs=num_envs, num_threads=num_threads, seed=0)
    actions = [batch.astype(np.int32) for batch in common.random_actions(name, num_envs)]
    with closing(env):
        yield common.stepping(env, actions)  # NumPy in and out: it makes no tensors.


def gymnasium_async_step(name, num_envs):
    with closing(gym.make_vec(name, num_envs, "async")) as env:
        env.reset(seed=0)
        yield common.stepping(env, common.random_actions(name, num_envs))


def sb3_rollout(num_envs, n_steps, policy):
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.vec_env import DummyVecEnv

    net, no_values = common.mlp(4, 2), torch.zeros(num_envs, 1)

    class SameActor(ActorCriticPolicy):
        """Our actor, and no critic, since rl-mind's collector runs none."""

        def forward(self, obs, deterministic=False):
            action, log_prob = common.sample_categorical(net(obs))
            return action, no_values, log_prob

        def predict_values(self, obs):
            return no_values[: len(obs)]

    class CollectOnly(PPO):
        def train(self):
            pass

    env = DummyVecEnv([lambda: gym.make("CartPole-v1")] * num_envs)
    # Its own policy has the same hidden layers, and the smallest critic that it allows.
    layers = {"net_arch": {"pi": [64, 64], "vf": []}, "activation_fn": torch.nn.ReLU}
    policy = SameActor if policy == "our actor" else policy
    model = CollectOnly(policy, env, n_steps=n_steps, policy_kwargs=layers, seed=0, device="cpu")
    model.set_logger(Logger(None, []))

    def run():
        model.learn(n_steps * num_envs, log_interval=None, reset_num_timesteps=False)
        return n_steps

    yield run


def tianshou_rollout(num_envs, n_steps):
    from tianshou.algorithm.algorithm_base import Policy
    from tianshou.data import Batch, Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv

    net = common.mlp(4, 2)

    class SameActor(Policy):
        def forward(self, batch, state=None):
            # Its on-policy algorithms work the log-probability out later, so none is stored.
            return Batch(act=common.sample_categorical(net(torch.from_numpy(batch.obs)))[0])

    env = DummyVectorEnv([lambda: gym.make("CartPole-v1")] * num_envs)
    env.seed(0)
    buffer = VectorReplayBuffer(n_steps * num_envs, num_envs)
    collector = Collector(SameActor(env.action_space[0]), env, buffer)
    collector.reset()

    def run():
        collector.reset_buffer(keep_statistics=True)
        collector.collect(n_step=n_steps * num_envs)
        return n_steps

    with closing(env):
        yield run


def torchrl_rollout(num_envs, n_steps):
    from tensordict.nn import TensorDictModule
    from torchrl.collectors import Collector
    from torchrl.envs import GymWrapper

    net = common.mlp(4, 2)
    policy = TensorDictModule(
        lambda obs: common.sample_categorical(net(obs)), ["observation"], ["action", "log_prob"]
    )
    # Quicker than its own SerialEnv, which makes a TensorDict for each copy.
    copies = gym.vector.SyncVectorEnv(
        [lambda: gym.make("CartPole-v1")] * num_envs, autoreset_mode="SameStep"
    )
    env = GymWrapper(copies, categorical_action_encoding=True)
    env.set_seed(0)
    collector = Collector(env, policy, frames_per_batch=n_steps * num_envs, track_traj_ids=False)
    batches = iter(collector)
    try:
        yield lambda: next(batches).shape[1]
    finally:
        collector.shutdown()


def sb3_replay(capacity):
    from stable_baselines3.common.buffers import ReplayBuffer

    env = gym.make("Pendulum-v1")
    # Our rows do not record time limits either.
    buffer = ReplayBuffer(
        capacity, env.observation_space, env.action_space, "cpu", handle_timeout_termination=False
    )
    obs, action, reward, next_obs, ended = (x.numpy() for x in common.random_rows(1))
    row = obs, next_obs, action, reward, ended, [{}]
    for _ in range(capacity):
        buffer.add(*row)

    def run():
        buffer.add(*row)
        buffer.sample(common.BATCH)

    yield run


def tianshou_replay(capacity):
    from tianshou.data import Batch, ReplayBuffer

    obs, action, reward, next_obs, ended = (x.numpy() for x in common.random_rows(capacity))
    flags = {name: ended.copy() for name in ("terminated", "truncated", "done")}
    buffer = ReplayBuffer.from_data(obs=obs, act=action, rew=reward, obs_next=next_obs, **flags)
    row = Batch(
        obs=obs[0],
        act=action[0],
        rew=reward[0],
        obs_next=next_obs[0],
        terminated=False,
        truncated=False,
    )

    def run():
        buffer.add(row)
        buffer.sample(common.BATCH)  # NumPy arrays: it makes no tensors.

    yield run


def torchrl_replay(capacity, buffer):
    from tensordict import TensorDict
    from torchrl import data

    names = ("obs", "action", "reward", "next_obs", "terminated")
    rows = TensorDict(dict(zip(names, common.random_rows(capacity), strict=True)), [capacity])
    buffer = getattr(data, buffer)(
        storage=data.LazyTensorStorage(capacity), batch_size=common.BATCH
    )
    row = rows[0].clone()
    buffer.extend(rows)

    def run():
        buffer.add(row)
        buffer.sample()

    yield run
