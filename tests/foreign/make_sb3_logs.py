"""Trains briefly with Stable-Baselines3, for the logs that it writes into logs/sb3/. Run it in this folder."""

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

FOLDER = "logs/sb3/ppo/CartPole-v1_1"  # As the Zoo names it.

if __name__ == "__main__":
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", seed=0, monitor_dir=FOLDER), n_steps=64, n_epochs=1, seed=0)
    model.set_logger(configure(FOLDER, ["csv"]))
    model.learn(192, EvalCallback(make_vec_env("CartPole-v1", seed=1), n_eval_episodes=2, eval_freq=80))
