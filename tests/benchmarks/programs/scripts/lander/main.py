import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch

from agent import DoubleDQNAgent


def train(env, agent, n_episodes=2000, eps_min=0.01, eps_decay=0.995):
    history = []
    eps = 1.0
    for episode in range(1, n_episodes + 1):
        state, _ = env.reset()
        total = 0.0
        for _ in range(1000):
            action = agent.act(state, eps)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.observe(state, action, reward, next_state, terminated)
            state = next_state
            total += reward
            if terminated or truncated:
                break
        history.append(total)
        eps = max(eps_min, eps * eps_decay)

        recent = np.mean(history[-100:])
        print(f"\rEpisode {episode}\tlast 100: {recent:.1f}", end="" if episode % 100 else "\n")
        if episode >= 100 and recent >= 200:
            print(f"\nSolved after {episode} episodes")
            torch.save(agent.online.state_dict(), "checkpoint.pth")
            break
    return history


if __name__ == "__main__":
    env = gym.make("LunarLander-v3")
    agent = DoubleDQNAgent(n_inputs=8, n_actions=4)
    history = train(env, agent)
    env.close()

    plt.plot(history)
    plt.xlabel("Episode")
    plt.ylabel("Score")
    plt.show()
