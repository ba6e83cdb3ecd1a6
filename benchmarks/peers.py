"""Install the libraries that graphrl is compared with (its peers), and build their models from graphrl's settings."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

PEERS_FOLDER = Path(__file__).resolve().parent / ".peers"
NAMES = {
    "sb2": "Stable-Baselines 2",
    "sb3": "Stable-Baselines3",
    "sbx": "SBX",
    "rltools": "RLtools",
    "rllib": "RLlib",
}

_ENVIRONMENTS = ["mujoco", "imageio", "box2d", "pygame-ce"]
_SB3 = ["stable-baselines3==2.9.2", "sb3-contrib==2.9.2"]
_PACKAGES = {  # RLlib pins an older gymnasium, so it has an environment of its own.
    "sbx": [*_SB3, "sbx-rl==0.28.0", "cpprb", "ale-py", "opencv-python-headless", *_ENVIRONMENTS],
    "ray": ["ray[rllib]==2.61.0", "psutil", *_ENVIRONMENTS],
    "rltools": ["rltools[mkl]==2.2.1", "gymnasium", "packaging", *_ENVIRONMENTS],  # It conflicts with PyTorch.
}
_SB2_PACKAGES = [
    "tensorflow==1.15.5", "protobuf<3.21", "stable-baselines==2.10.2", "gym==0.15.4", "box2d-py==2.3.8",
    "atari-py==0.2.6", "opencv-python<4.6", "gymnasium==0.26.3", "mujoco==2.3.3", "imageio",
]  # fmt: skip
_DOPAMINE = {"dopamine": ["dopamine-rl==2.0.5", "gin-config==0.1.4"], "dopamine4": ["dopamine-rl==4.1.2"]}
_DOPAMINE_4_NEEDS = [
    "jax==0.10.2", "flax==0.12.8", "optax==0.2.9", "gin-config==0.5.0", "gym==0.25.2", "tensorflow", "tensorboard",
    "gymnasium", "ale-py", "opencv-python-headless", "python-snappy", "tqdm",
]  # fmt: skip


def python_for(library: str, folder: Path, *, gpu: bool = False) -> str:
    """Return an interpreter that has the library, which is installed under `folder` on first use."""
    if library == "graphrl":
        return sys.executable
    if library in ("sb2", "spinup"):
        return _sb2_python(folder / "sb2")
    if library.startswith("dopamine"):
        return _dopamine_python(library, folder)
    module = {"rllib": "ray", "rltools": "rltools"}.get(library, "sbx")
    prefix = folder / (f"{module}-gpu" if gpu else module)
    python = prefix / "bin" / "python"
    if not list(prefix.glob(f"lib/*/site-packages/{module}")):
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        install = [str(python), "-m", "pip", "install", "--quiet"]
        if module != "rltools":
            subprocess.run([*install, "torch==2.13.0"], check=True)
        subprocess.run([*install, *_PACKAGES[module], *(["jax[cuda13]"] if gpu else [])], check=True)
    return str(python.absolute())


def _sb2_python(prefix: Path) -> str:
    """Install Stable-Baselines 2. Python 3.7, and MPI for its TRPO and DDPG, come from conda-forge."""
    python = prefix / "bin" / "python"
    if not list(prefix.glob("lib/*/site-packages/stable_baselines")):
        if not shutil.which("micromamba"):
            sys.exit("Stable-Baselines 2 needs Python 3.7. Install micromamba, which fetches it.")
        create = ["micromamba", "create", "--yes", "--quiet", "--channel=conda-forge", "--override-channels"]
        subprocess.run([*create, f"--prefix={prefix}", "python=3.7", "pip", "mpi4py", "mpich"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--prefer-binary", *_SB2_PACKAGES], check=True)
    return str(python.absolute())


def _dopamine_python(library: str, folder: Path) -> str:
    """Install Dopamine 2 beside Stable-Baselines 2, or Dopamine 4 by itself, without the packages of its extras."""
    prefix = folder / ("sb2" if library == "dopamine" else library)
    python = _sb2_python(prefix) if library == "dopamine" else str(prefix.absolute() / "bin" / "python")
    if not list(prefix.glob("lib/*/site-packages/dopamine")):
        install = [python, "-m", "pip", "install", "--quiet"]
        if library == "dopamine4":
            subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
            subprocess.run([*install, *_DOPAMINE_4_NEEDS], check=True)
        subprocess.run([*install, "--no-deps", *_DOPAMINE[library]], check=True)
    return python


def sb3_model(
    library: str, algo: str, env_id: str, settings: dict[str, Any], seed: int = 0, *, gpu: bool = False
) -> Any:
    """Return a Stable-Baselines3 or SBX model with the hyperparameters of these graphrl settings."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the GPU's memory for itself.
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    module = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    same = "batch_size buffer_size learning_starts train_freq gradient_steps learning_rate n_epochs gamma gae_lambda"
    options = {key: settings[key] for key in [*same.split(), "clip_range"] if key in settings}
    options["policy_kwargs"] = {"net_arch": settings["hidden_sizes"]}
    if (library, algo, settings["hidden_sizes"]) == ("sbx", "dqn", []):
        options["policy_kwargs"] = {"net_arch": [512]}  # There, it is the size of the Nature CNN's dense layer.
    if algo == "ppo":
        options["n_steps"] = settings["rollout_steps"]
    if algo == "dqn":  # Their target period counts steps, and graphrl's counts updates.
        options["target_update_interval"] = (
            settings["target_period"] * settings["train_freq"] // settings["gradient_steps"]
        )
        options["exploration_initial_eps"] = options["exploration_final_eps"] = settings["epsilon"]

    env_util = importlib.import_module("stable_baselines3.common.env_util")
    if env_id.startswith("ALE/"):
        importlib.import_module("ale_py")
        vec_env, count = importlib.import_module("stable_baselines3.common.vec_env"), settings.get("num_envs", 1)
        # Beside a GPU, the cores have nothing to do but to step the games.
        processes = {"vec_env_cls": vec_env.SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
        more: dict[str, Any] = processes if gpu and count > 1 else {}
        frames = env_util.make_atari_env(env_id, count, seed=seed, env_kwargs={"frameskip": 1}, **more)
        env = vec_env.VecFrameStack(frames, 4)
    else:
        env = env_util.make_vec_env(env_id, settings.get("num_envs", 1), seed=seed)
    policy = "CnnPolicy" if env_id.startswith("ALE/") else "MlpPolicy"
    return getattr(module, algo.upper())(policy, env, seed=seed, **options)


def rltools_state(algo: str, env_id: str, s: dict[str, Any]) -> Any:
    """Compile an RLtools trainer. Its `step` is one environment step for SAC and TD3, and one iteration for PPO."""
    gym = importlib.import_module("gymnasium")
    sizes = {"HIDDEN_DIM": s["hidden_sizes"][0], "NUM_LAYERS": len(s["hidden_sizes"]) + 1}
    sizes |= {"ACTIVATION_FUNCTION": "TANH"} if algo == "ppo" else {"BATCH_SIZE": s["batch_size"]}
    options = {f"{net}_{key}": value for net in ("ACTOR", "CRITIC") for key, value in sizes.items()}
    if algo == "ppo":
        options |= {"N_ENVIRONMENTS": s["num_envs"], "ON_POLICY_RUNNER_STEPS_PER_ENV": s["rollout_steps"]}
        options |= {"BATCH_SIZE": s["batch_size"], "N_EPOCHS": s["n_epochs"]}
    else:
        options |= {"N_WARMUP_STEPS": s["learning_starts"], "REPLAY_BUFFER_CAP": s["buffer_size"]}
    make = getattr(importlib.import_module("rltools"), algo.upper())
    module = make(lambda: gym.make(env_id), enable_evaluation=False, STEP_LIMIT=10**6, OPTIMIZER_ALPHA=3e-4, **options)
    return module.State(0)
