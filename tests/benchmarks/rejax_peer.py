"""Ten seeds of rejax's TD3 or PPO with the examples' sizes. It runs in an environment of its own.

Prints the CPU seconds of compiling and of running, and each seed's last mean return, as JSON.
"""

import json
import sys
import time

import jax
import rejax
from rejax.evaluate import evaluate


def td3(config):
    algorithm = rejax.TD3.create(
        env=config["env"],
        actor_kwargs={"activation": "relu"},
        critic_kwargs={"activation": "relu"},
        total_timesteps=config["steps"],
        eval_freq=config["eval_every"],
        num_envs=config["num_envs"],
        num_epochs=config["updates"],
        fill_buffer=config["warmup"],
        buffer_size=config["steps"],  # Its buffer is filled with zeros; ours is not touched.
        batch_size=config["batch_size"],
        learning_rate=config["lr"],
        gamma=config["gamma"],
        polyak=1 - config["tau"],
        exploration_noise=config["noise"],
        target_noise=config["target_noise"],
        target_noise_clip=config["target_noise_clip"],
        policy_delay=config["policy_delay"],
    )
    # It takes no argument for them.
    for network in (algorithm.actor, algorithm.critic):
        assert list(network.hidden_layer_sizes) == config["hidden"]
    return algorithm


def ppo(config):
    return rejax.PPO.create(
        env=config["env"],
        agent_kwargs={"hidden_layer_sizes": tuple(config["hidden"]), "activation": "tanh"},
        total_timesteps=config["steps"],
        eval_freq=config["eval_every"],
        num_envs=config["num_envs"],
        num_steps=config["rollout_steps"],
        num_epochs=config["epochs"],
        num_minibatches=config["num_envs"] * config["rollout_steps"] // config["batch_size"],
        learning_rate=config["lr"],
        gamma=config["gamma"],
        gae_lambda=config["lam"],
        clip_eps=config["clip"],
        ent_coef=config["entropy_bonus"],
        max_grad_norm=config["max_grad_norm"],
        normalize_observations=config["normalize"],
        normalize_rewards=True,  # In place of the example's `reward_scale`.
    )


def main(name, config):
    def returns(algorithm, state, key):
        limit = algorithm.env_params.max_steps_in_episode
        act, episodes = algorithm.make_act(state), config["eval_episodes"]
        return evaluate(act, key, algorithm.env, algorithm.env_params, episodes, limit)[1]

    keys = jax.random.split(jax.random.PRNGKey(0), config["seeds"])
    began = time.process_time()
    algorithm = {"td3": td3, "ppo": ppo}[name](config)
    algorithm = algorithm.replace(eval_callback=returns, skip_initial_evaluation=True)
    train = jax.jit(jax.vmap(algorithm.train)).lower(keys).compile()
    compiled = time.process_time()
    _, curves = jax.block_until_ready(train(keys))
    seconds = {"compiling": compiled - began, "running": time.process_time() - compiled}
    print(json.dumps(seconds | {"returns": curves[:, -1].mean(-1).tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
