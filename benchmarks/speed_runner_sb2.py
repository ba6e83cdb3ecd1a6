"""The counterpart of speed_runner.py for Stable-Baselines 2, under Python 3.7. Its argument is a workload as JSON.

The original MuJoCo cannot be installed with pip, so HalfCheetah is gymnasium 0.26's v4. The others are gym 0.15's.
"""

import importlib
import json
import os
import sys
import time
from typing import Any


def make_env(env_id: str) -> Any:
    gym: Any = importlib.import_module("gym")
    if env_id != "HalfCheetah-v5":
        return gym.make(env_id.replace("LunarLander-v3", "LunarLander-v2"))
    inner = importlib.import_module("gymnasium").make("HalfCheetah-v4", disable_env_checker=True)

    class OldGymHalfCheetah(gym.Env):  # type: ignore[misc]
        observation_space = gym.spaces.Box(inner.observation_space.low, inner.observation_space.high)
        action_space = gym.spaces.Box(inner.action_space.low, inner.action_space.high)

        def reset(self) -> Any:
            return inner.reset()[0]

        def step(self, action: Any) -> Any:
            obs, reward, terminated, truncated, info = inner.step(action)
            return obs, reward, terminated or truncated, info

    return OldGymHalfCheetah()


def make_model(algo: str, env_id: str, s: Any) -> Any:
    library = importlib.import_module("stable_baselines")
    threads, sizes = len(os.sched_getaffinity(0)), s["hidden_sizes"]
    if algo == "ppo":
        envs = library.common.vec_env.DummyVecEnv([lambda: make_env(env_id)] * s["num_envs"])
        return library.PPO2(
            "MlpPolicy", envs, n_steps=s["rollout_steps"], noptepochs=s["n_epochs"], cliprange_vf=-1,
            nminibatches=s["num_envs"] * s["rollout_steps"] // s["batch_size"], n_cpu_tf_sess=threads,
            policy_kwargs={"net_arch": [{"pi": sizes, "vf": sizes}]},
        )  # fmt: skip
    options = {key: s[key] for key in ("batch_size", "buffer_size", "learning_starts", "train_freq")}
    options["policy_kwargs"] = {"layers": sizes}
    if algo == "dqn":
        options["policy_kwargs"]["dueling"] = False
        options.update(double_q=False, exploration_initial_eps=s["epsilon"], exploration_final_eps=s["epsilon"])
        options["target_network_update_freq"] = s["target_period"] * s["train_freq"]
    else:
        options["gradient_steps"] = s["gradient_steps"]
    return getattr(library, algo.upper())("MlpPolicy", make_env(env_id), n_cpu_tf_sess=threads, **options)


if __name__ == "__main__":
    work = json.loads(sys.argv[1])
    model = make_model(work["algo"], work["env"], work["settings"])
    model.learn(work["warm_up"])
    print("reply {}", flush=True)
    while sys.stdin.readline():
        start = time.perf_counter()
        model.learn(work["steps"], reset_num_timesteps=False)
        print("reply", json.dumps({"seconds": time.perf_counter() - start}), flush=True)
