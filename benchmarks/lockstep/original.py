"""Runs the original library for one comparison, under its own interpreter:  original.py PAIR_AS_JSON FOLDER

The library's own `learn` makes the updates. This script only supplies the noise, and records actions and minibatches.
"""

import functools
import importlib
import inspect
import itertools
import json
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List

import numpy as np
import task

Recording = Dict[str, List[Any]]


def spy(owner: Any, name: str, on_call: Callable[..., Any]) -> None:
    """After each call of the method, call `on_call` with its result and its arguments."""
    method = getattr(owner, name)

    def wrapper(*arguments: Any, **options: Any) -> Any:
        result = method(*arguments, **options)
        on_call(result, *arguments)
        return result

    setattr(owner, name, wrapper)


def linear(initial: float) -> Callable[[float], float]:
    return lambda remaining: initial * remaining


def build(library: Any, pair: Dict[str, Any], entry: Dict[str, Any]) -> Any:
    """Build a model from an entry, as the library's RL Zoo does."""
    is_sb2, algo = library.__name__ == "stable_baselines", pair["algo"].upper()
    gym, common = importlib.import_module("gym" if is_sb2 else "gymnasium"), library.__name__ + ".common."
    vec_env, noises = importlib.import_module(common + "vec_env"), importlib.import_module(common + "noise")
    options = {key: value for key, value in entry.items() if key not in ("n_timesteps", "n_envs", "normalize")}
    for key, value in options.items():
        if str(value).startswith("lin_"):
            options[key] = linear(float(value[4:]))
    if options.pop("noise_type", None):
        options["action_noise"] = noises.NormalActionNoise(np.zeros(task.ACTION_SIZE), options.pop("noise_std"))
    makers = [functools.partial(task.make, gym, pair["discrete"], i) for i in range(entry.get("n_envs", 1))]
    env = makers[0]() if is_sb2 and algo not in ("PPO2", "A2C") else vec_env.DummyVecEnv(makers)
    if entry.get("normalize"):
        env = vec_env.VecNormalize(env)
        env.obs_rms.mean, env.obs_rms.var, env.ret_rms.var = task.OBS_MEAN, task.OBS_VARIANCE, task.RETURN_VARIANCE
        env.obs_rms.count = env.ret_rms.count = task.FROZEN_COUNT
    cls = getattr(importlib.import_module("sb3_contrib") if algo == "TRPO" and not is_sb2 else library, algo)
    policy = options.pop("policy", "MlpPolicy")
    return cls(policy, env, seed=0, **options, **{"n_cpu_tf_sess": 1} if is_sb2 else {"device": "cpu"})


def train_sb2(model: Any, learn: Callable[[], None], recording: Recording) -> None:
    algo = type(model).__name__
    if algo in ("PPO2", "A2C", "TRPO"):
        spy(np.random, "shuffle", lambda _, rows: recording["rows"].append(rows.copy()))
        if algo == "TRPO":
            module = sys.modules[type(model).__module__]
            spy(
                module,
                "add_vtarg_and_adv",
                lambda _, seg, *more: recording["actions"].extend(seg["actions"][:, None].copy()),
            )
        else:
            spy(model, "step", lambda outputs, *_: recording["actions"].append(outputs[0]))
        learn()
        return
    buffer = importlib.import_module("stable_baselines.common.buffers").ReplayBuffer
    spy(buffer, "_encode_sample", lambda _, self, rows: recording["rows"].append(rows))
    spy(model, "replay_buffer_add", lambda _, obs, action, *more: recording["actions"].append([action]))
    draws = [op.outputs[0] for op in model.graph.get_operations() if op.type == "RandomStandardNormal"]
    run, noise = model.sess.run, task.noise(100, model.batch_size)

    def run_with_noise(fetches: Any, feed_dict: Any = None, **options: Any) -> Any:
        if draws and feed_dict and model.rewards_ph in feed_dict:
            feed_dict = {**feed_dict, draws[0]: noise[len(recording["rows"]) - 1, 0]}
        return run(fetches, feed_dict, **options)

    model.sess.run = run_with_noise
    learn()


def train_sb3(model: Any, learn: Callable[[], None], recording: Recording) -> None:
    torch: Any = importlib.import_module("torch")
    if hasattr(model, "rollout_buffer"):
        spy(model.rollout_buffer, "add", lambda _, obs, action, *more: recording["actions"].append(action.copy()))
        if type(model).__name__ != "A2C":  # A whole rollout's order does not matter.
            spy(np.random, "permutation", lambda rows, _: recording["rows"].append(rows))
        if type(model).__name__ == "TRPO":
            spy(model, "_compute_actor_grad", lambda *_: recording["rows"].pop())
            torch.randn_like = torch.zeros_like  # Its conjugate gradient starts at 1e-4 times this.
        learn()
        return
    spy(model.replay_buffer, "add", lambda _, obs, after, action, *more: recording["actions"].append(action.copy()))
    spy(model.replay_buffer, "_get_samples", lambda _, rows: recording["rows"].append(rows))
    noise, normal = torch.from_numpy(task.noise(100, model.batch_size)), torch.distributions.normal
    # SB3's SAC samples for the observation first, and graphrl's for the next observation.
    draws = (draw for pair in noise for draw in (pair[1], pair[0]))

    def standard_normal(shape: Any, **options: Any) -> Any:
        if model.use_sde and len(shape) == 2:  # The one matrix of an update, [features, action].
            return torch.from_numpy(task.noise(100, shape[0])[len(recording["rows"]) - 1, 0])
        return torch.randn(shape) if shape[0] == 1 else next(draws)

    normal._standard_normal = standard_normal
    torch.Tensor.normal_ = lambda _, mean, std: std * noise[len(recording["rows"]) - 1, 0]
    learn()


def copy_targets_to_networks(model: Any) -> None:
    """Overwrite the networks with their targets' weights, since graphrl's importer reads only the networks."""
    if hasattr(model, "sess"):
        names = {"target/": "model/", "deepq/target_q_func/": "deepq/"}
        given = model.get_parameters().items()
        model.load_parameters(
            {k.replace(old, new): v for k, v in given for old, new in names.items() if k.startswith(old)}, False
        )
    else:
        given = model.policy.state_dict().items()
        model.policy.load_state_dict({k.replace("_target.", "."): v for k, v in given if "_target." in k}, strict=False)


def main(pair: Dict[str, Any], folder: Path) -> None:
    is_sb2 = pair["library"] == "sb2"
    library = importlib.import_module("stable_baselines" if is_sb2 else "stable_baselines3")
    recording: Recording = {"actions": [], "rows": []}
    build(library, pair, {}).save(str(folder / "default.zip"))
    model = build(library, pair, pair["entry"])
    model.save(str(folder / "before.zip"))
    unpatched = build(library, pair, pair["entry"])  # A model with patched methods cannot be saved.

    def learn() -> None:
        steps = itertools.count(0, pair["entry"].get("n_envs", 1))
        model.learn(pair["entry"]["n_timesteps"], callback=lambda *_: next(steps) < pair["steps"])

    (train_sb2 if is_sb2 else train_sb3)(model, learn, recording)
    (unpatched.load_parameters if is_sb2 else unpatched.set_parameters)(model.get_parameters())
    if not is_sb2 and getattr(model, "log_ent_coef", None) is not None:
        unpatched.log_ent_coef = model.log_ent_coef
    unpatched.save(str(folder / "after.zip"))
    if getattr(model, "replay_buffer", None) is not None:
        copy_targets_to_networks(unpatched)
        unpatched.save(str(folder / "targets.zip"))
    signature = inspect.signature(type(model)).parameters.values()
    defaults = {arg.name: arg.default for arg in signature if isinstance(arg.default, (int, float, str))}
    about = json.dumps({"version": library.__version__, "defaults": defaults})
    np.savez(
        folder / "notes.npz", about=about, actions=recording["actions"], rows=np.array(recording["rows"], np.int16)
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
