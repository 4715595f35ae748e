import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import torch
from agent import Agent


def train(env, agent, n_episodes=300, max_t=1000):
    scores = []
    for i in range(1, n_episodes + 1):
        state, _ = env.reset()
        agent.noise.reset()
        eps = max(0.1, 1 - i / 100)
        score = 0
        for t in range(max_t):
            action = agent.act(state, eps)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.step(state, action, reward, next_state, terminated)
            state = next_state
            score += reward
            if terminated or truncated:
                break
        scores.append(score)
        average = np.mean(scores[-100:])
        print(f"\rEpisode {i}\tScore: {score:.2f}\tAverage: {average:.2f}", end="", flush=True)
        if i >= 100 and average >= 90:
            print(f"\nSolved in {i} episodes!")
            break
    return scores


if __name__ == "__main__":
    env = gym.make("MountainCarContinuous-v0")
    agent = Agent(env.observation_space.shape[0], env.action_space.shape[0])
    scores = train(env, agent)
    torch.save(agent.actor.state_dict(), "checkpoint_actor.pth")

    plt.plot(np.arange(1, len(scores) + 1), scores)
    plt.xlabel("Episode #")
    plt.ylabel("Score")
    plt.savefig("scores.png")
