#!/usr/bin/env python3
# Assignment 4: n-step advantage actor-critic
import argparse

import gymnasium as gym
import numpy as np
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1", type=str, help="Environment.")
parser.add_argument("--episodes", default=1500, type=int, help="Training episodes.")
parser.add_argument("--n", default=20, type=int, help="Steps per update.")
parser.add_argument("--gamma", default=0.99, type=float, help="Discount factor.")
parser.add_argument("--beta", default=0.01, type=float, help="Entropy weight.")
parser.add_argument("--hidden", default=128, type=int, help="Hidden layer size.")
parser.add_argument("--learning_rate", default=0.001, type=float, help="Learning rate.")
parser.add_argument("--goal", default=475, type=float, help="Stop at this mean return.")


class Model(torch.nn.Module):
    def __init__(self, env, args):
        super().__init__()
        inputs = env.observation_space.shape[0]
        self._policy = torch.nn.Sequential(
            torch.nn.Linear(inputs, args.hidden),
            torch.nn.ReLU(),
            torch.nn.Linear(args.hidden, env.action_space.n),
        )
        self._value = torch.nn.Sequential(
            torch.nn.Linear(inputs, args.hidden), torch.nn.ReLU(), torch.nn.Linear(args.hidden, 1)
        )
        self._optimizer = torch.optim.Adam(self.parameters(), lr=args.learning_rate)
        self._beta = args.beta

    def predict(self, state):
        with torch.no_grad():
            x = torch.tensor(state, dtype=torch.float32)
            return self._policy(x).softmax(-1).numpy(), self._value(x).item()

    def fit(self, states, actions, returns):
        states = torch.tensor(np.array(states), dtype=torch.float32)
        returns = torch.tensor(returns, dtype=torch.float32)
        logits = self._policy(states)
        advantage = returns - self._value(states)[:, 0]
        nll = torch.nn.functional.cross_entropy(logits, torch.tensor(actions), reduction="none")
        entropy = -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)
        loss = nll * advantage.detach() + 0.5 * advantage**2 - self._beta * entropy

        self._optimizer.zero_grad()
        loss.mean().backward()
        self._optimizer.step()


def main(args):
    env = gym.make(args.env)
    model = Model(env, args)
    history = []

    for episode in range(args.episodes):
        state, done, score = env.reset()[0], False, 0
        while not done:
            states, actions, rewards = [], [], []
            while len(states) < args.n and not done:
                probs, _ = model.predict(state)
                action = np.random.choice(len(probs), p=probs)
                states.append(state)
                actions.append(action)
                state, reward, terminated, truncated, _ = env.step(action)
                rewards.append(reward)
                done = terminated or truncated

            g = 0.0 if terminated else model.predict(state)[1]
            returns = []
            for reward in rewards[::-1]:
                g = reward + args.gamma * g
                returns.append(g)
            model.fit(states, actions, returns[::-1])
            score += sum(rewards)

        history.append(score)
        if (episode + 1) % 10 == 0:
            print(f"Episode {episode + 1}, mean 30-episode return {np.mean(history[-30:]):.2f}")
            if np.mean(history[-30:]) >= args.goal:
                break

    # Final evaluation with the greedy policy
    results = []
    for _ in range(100):
        state, done, score = env.reset()[0], False, 0
        while not done:
            state, reward, term, trunc, _ = env.step(np.argmax(model.predict(state)[0]))
            done, score = term or trunc, score + reward
        results.append(score)
    print(f"Evaluation: {np.mean(results):.2f} +- {np.std(results):.2f}")


if __name__ == "__main__":
    main(parser.parse_args())
