"""Trains the agents in dopamine/ briefly, and records Dopamine's Q-values:  make_dopamine.py VERSION SCRATCH_FOLDER

Run it in this folder, with Dopamine 2.0.5 or 3.0.1 on TensorFlow 1.15, or with Dopamine 4.1.2. Its networks are large,
so the archived checkpoint has periodic weights, which compress well. The trained one stays in the scratch folder.
"""

import importlib
import sys
import tarfile
from pathlib import Path
from unittest import mock

import gin
import numpy as np
import tensorflow as tf

GYM = "Runner.create_environment_fn = @gym_lib.create_gym_environment\ncreate_gym_environment.environment_name = "
IMAGES = GYM + "'Images'\n{0}.observation_shape = (13, 10)\n"
CARTPOLE = GYM + "'CartPole'\n{0}.observation_shape = (4, 1)\n{0}.observation_dtype = %{1}.CARTPOLE_OBSERVATION_DTYPE\n"
BREAKOUT = "create_atari_environment.game_name = 'Breakout'\ncreate_atari_environment.sticky_actions = False\n"
ONE_FRAME = "{0}.stack_size = %gym_lib.CARTPOLE_STACK_SIZE\n"
AGENTS = {  # The agent's name, the configurable with its common arguments, and its other bindings.
    "2-dqn-breakout": ("dqn", "DQNAgent", BREAKOUT),
    "2-dqn": ("dqn", "DQNAgent", CARTPOLE + ONE_FRAME + "{0}.network = @gym_lib.cartpole_dqn_network"),
    "2-rainbow": ("rainbow", "RainbowAgent", IMAGES),
    "2-iqn": ("implicit_quantile", "RainbowAgent", IMAGES),
    "3-c51": ("rainbow", "RainbowAgent", CARTPOLE + ONE_FRAME + "{0}.network = @gym_lib.CartpoleRainbowNetwork\n"
        "{0}.replay_scheme = 'uniform'\n{0}.num_atoms = 21\n{0}.vmax = 100."),
    "3-iqn": ("implicit_quantile", "RainbowAgent", IMAGES + "ImplicitQuantileAgent.quantile_embedding_dim = 16"),
    "4-dqn": ("jax_dqn", "JaxDQNAgent", CARTPOLE + "{0}.stack_size = 3\n"
        "{0}.network = @networks.ClassicControlDQNNetwork\nClassicControlDQNNetwork.hidden_units = 8\n"
        "ClassicControlDQNNetwork.num_layers = 3"),
    "4-rainbow": ("jax_rainbow", "JaxRainbowAgent", CARTPOLE + ONE_FRAME + "{0}.vmin = -2.\n"
        "{0}.network = @networks.ClassicControlRainbowNetwork\nClassicControlRainbowNetwork.hidden_units = 8\n"
        "ClassicControlRainbowNetwork.min_vals = %jax_networks.CARTPOLE_MIN_VALS\n"
        "ClassicControlRainbowNetwork.max_vals = %jax_networks.CARTPOLE_MAX_VALS"),
    "4-quantile": ("jax_quantile", "JaxQuantileAgent", IMAGES),
    "4-iqn": ("jax_implicit_quantile", "JaxImplicitQuantileAgent", IMAGES),
}  # fmt: skip
BRIEF = """create_agent.agent_name = '{2}'
{0}.min_replay_history = 20
{0}.epsilon_eval = 0.3
Runner.num_iterations = 1
Runner.training_steps = 60
Runner.evaluation_steps = 1
Runner.max_steps_per_episode = 150
"""
TF_BUFFER = "WrappedReplayBuffer.replay_capacity = 200\nWrappedPrioritizedReplayBuffer.replay_capacity = 200\n"
JAX_BUFFER = """ReplayBuffer.max_capacity = 200
ReplayBuffer.batch_size = 8
PrioritizedSamplingDistribution.max_capacity = 200
"""
MIDPOINTS = (np.arange(32, dtype=np.float32)[:, None] + 0.5) / 32  # The fractions at which IQN's Q is compared.


def images(gym):
    """Return an environment of random images, whose episodes have 8 steps."""
    rng, extra = np.random.RandomState(0), () if gym.__name__ == "gym" else ({},)

    class Images(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 255, (13, 10), np.uint8), gym.spaces.Discrete(3)

        def reset(self, seed=None, options=None):
            self.steps, obs = 0, rng.randint(256, size=(13, 10), dtype=np.uint8)
            return (obs, {}) if extra else obs

        def step(self, action):
            self.steps += 1
            ends = (self.steps == 8, False) if extra else (self.steps == 8,)
            return (rng.randint(256, size=(13, 10), dtype=np.uint8), float(action), *ends, {})

    return Images()


def periodic(shape):
    pattern = np.random.RandomState(np.prod(shape)).uniform(-1, 1, 251)
    scale = 2.5 / np.sqrt(np.prod(shape[:-1])) if len(shape) > 1 else 0.1
    return np.resize(scale * (pattern - pattern.mean()), shape).astype(np.float32)


def make_periodic(agent):
    """Give the online network periodic weights, and clear the target network and the optimizer's state."""
    if hasattr(agent, "_sess"):
        for variable in tf.global_variables():
            shape = variable.shape.as_list()
            is_online = variable in tf.trainable_variables("Online")
            variable.load(periodic(shape) if is_online else np.zeros(shape), agent._sess)
        return
    jax = importlib.import_module("jax")
    agent.online_params = jax.tree.map(lambda array: jax.numpy.asarray(periodic(array.shape)), agent.online_params)
    agent.target_network_params = jax.tree.map(jax.numpy.zeros_like, agent.online_params)
    agent.optimizer_state = agent.optimizer.init(agent.online_params)


def q_values(agent):
    is_iqn = hasattr(agent, "num_quantile_samples")
    if hasattr(agent, "_sess"):
        feed = {agent.state_ph: agent.state, **({agent._net_outputs.quantiles: MIDPOINTS} if is_iqn else {})}
        return agent._sess.run(agent._q_values if is_iqn else agent._net_outputs.q_values[0], feed)
    if is_iqn:
        with mock.patch("jax.random.uniform", return_value=MIDPOINTS), importlib.import_module("jax").disable_jit():
            return agent.network_def.apply(agent.online_params, agent.state, 32, None).quantile_values.mean(0)
    support = [agent._support] if hasattr(agent, "_support") else []
    return agent.network_def.apply(agent.online_params, agent.state, *support).q_values


def record(runner, path):
    """Play an episode. An Atari game's frames are left out, since the actions reproduce them."""
    agent, rows, step = runner._agent, [], runner._environment.step

    def recording_step(action):
        rows.append((np.array(agent.state, "f").reshape(*agent.observation_shape, -1), action, q_values(agent)))
        return step(action)

    agent.eval_mode = True
    with mock.patch.object(runner._environment, "step", recording_step):
        runner._run_one_episode()
    stacks, actions, q = map(np.array, zip(*rows))
    np.savez_compressed(path, actions=actions, q=q, **({} if stacks.shape[1] == 84 else {"stacks": stacks[:20]}))


def main(version, scratch):
    is_jax = version == "4"
    unused = ("baselines", "baselines.common", "tensorflow_probability", "tensorflow_probability.substrates")
    sys.modules.update({name: mock.MagicMock() for name in unused if is_jax})
    importlib.import_module("dopamine.discrete_domains.gym_lib")
    if not is_jax:
        importlib.import_module("gin.tf.external_configurables")
    experiment = importlib.import_module("dopamine.discrete_domains.run_experiment")
    gym = importlib.import_module("gymnasium" if is_jax else "gym")
    gym.envs.register("Images-v0", entry_point=lambda: images(gym), max_episode_steps=100)
    for name, (agent_name, configurable, bindings) in AGENTS.items():
        if not name.startswith(version):
            continue
        folder = scratch / name
        folder.mkdir(parents=True)
        text = BRIEF + (JAX_BUFFER if is_jax else TF_BUFFER) + bindings + "\n"
        (folder / "run.gin").write_text(text.format(configurable, "jax_networks" if is_jax else "gym_lib", agent_name))
        gin.config._CONFIG.clear()  # `clear_config` would also forget Dopamine's constants.
        gin.parse_config_file(str(folder / "run.gin"))
        tf.compat.v1.reset_default_graph()
        runner = experiment.create_runner(str(folder))
        runner.run_experiment()
        record(runner, folder / "trained.npz")
        make_periodic(runner._agent)
        runner._checkpoint_experiment(1)
        record(runner, folder / "expected.npz")
        patterns = ("run.gin", "expected.npz", "*/tf_ckpt-1.[id]*", "*/ckpt.1", "*/sentinel*.1")
        with tarfile.open(f"dopamine/{name}.tar.xz", "w:xz", preset=2) as archive:
            for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
                archive.add(file, str(file.relative_to(folder)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
