"""Runs Dopamine for one comparison, under its own interpreter:  original_dopamine.py PAIR_AS_JSON FOLDER

Dopamine's own runner and agent make the updates. This script supplies the initial weights and IQN's fractions, and
records actions and minibatches. It saves four checkpoints, which `CHECKPOINTS` in lockstep.py names.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any, Dict, List
from unittest import mock

import numpy as np
import task
from original import Recording, spy

# Dopamine 4 imports these for its agents with continuous actions, and for its PPO.
UNUSED_MODULES = ("baselines", "baselines.common", "tensorflow_probability", "tensorflow_probability.substrates")


class TensorFlowAgent:
    """Reaches into an agent of Dopamine 2."""

    def __init__(self, agent: Any, fractions: List[Any], tf: Any) -> None:
        self.agent, self.fractions = agent, fractions
        self.pairs = list(zip(tf.trainable_variables("Online"), tf.trainable_variables("Target")))

    def seed_weights(self) -> None:
        for pair in self.pairs:
            for variable in pair:
                variable.load(task.seeded_weights(variable.shape.as_list()), self.agent._sess)

    def copy_target_to_network(self) -> None:
        for online, target in self.pairs:
            online.load(self.agent._sess.run(target), self.agent._sess)

    def stored(self) -> int:
        return int(self.agent._replay.memory.add_count)

    def watch_batches(self, on_batch: Any, recording: Recording) -> None:
        agent, run = self.agent, self.agent._sess.run

        def run_update(fetches: Any, *arguments: Any, **options: Any) -> Any:
            if fetches is not agent._train_op:
                return run(fetches, *arguments, **options)
            feed = {}
            if self.fractions:  # Those for acting, the prediction, the target, and the choice of the next action.
                _, prediction, target, choice = self.fractions
                size, count = agent._replay.batch_size, agent.num_quantile_samples
                drawn = task.fractions(size, agent.num_tau_samples)[len(recording["rows"])]
                feed = {target: drawn[0].T.reshape(-1, 1), prediction: drawn[1].T.reshape(-1, 1)}
                feed[choice] = np.repeat((np.arange(count) + 0.5) / count, size)[:, None]
            return on_batch(run([fetches, agent._replay.states], feed)[1])

        agent._sess.run = run_update


class JaxAgent:
    """Reaches into an agent of Dopamine 4."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    def seed_weights(self) -> None:
        jax = importlib.import_module("jax")
        seeded = jax.tree.map(
            lambda array: jax.numpy.asarray(task.seeded_weights(array.shape)), self.agent.online_params
        )
        self.agent.online_params = self.agent.target_network_params = seeded

    def copy_target_to_network(self) -> None:
        self.agent.online_params = self.agent.target_network_params

    def stored(self) -> int:
        return int(self.agent._replay.add_count)

    def watch_batches(self, on_batch: Any, recording: Recording) -> None:
        spy(self.agent, "_sample_from_replay_buffer", lambda _: on_batch(self.agent.replay_elements["state"]))


def main(pair: Dict[str, Any], folder: Path) -> None:
    is_jax = pair["library"] == "dopamine4"
    sys.modules.update({name: mock.MagicMock() for name in UNUSED_MODULES if is_jax})
    tf, gin, gym = map(importlib.import_module, ("tensorflow", "gin", "gymnasium" if is_jax else "gym"))
    experiment = importlib.import_module("dopamine.discrete_domains.run_experiment")
    importlib.import_module("dopamine.discrete_domains.gym_lib")
    if not is_jax:
        importlib.import_module("gin.tf.external_configurables")
    gym.envs.register(
        "Task-v0",
        entry_point=lambda: task.make(gym, True, 0, images=True, terminates=not is_jax),
        max_episode_steps=10**6,
    )
    gin.parse_config("\n".join(pair["entry"]))

    fractions: List[Any] = []
    if not is_jax:
        spy(tf, "random_uniform", lambda tensor, *_: fractions.append(tensor))
    runner = experiment.create_runner(str(folder))
    agent = runner._agent
    recording: Recording = {"actions": [], "rows": []}
    inside = JaxAgent(agent) if is_jax else TensorFlowAgent(agent, fractions, tf)
    runner._checkpoint_experiment(0)
    inside.seed_weights()
    runner._checkpoint_experiment(1)

    steps: Dict[bytes, int] = {}  # By the newest frame of the step's observation.
    inside.watch_batches(
        lambda batch: recording["rows"].append([steps[x[..., -1].tobytes()] for x in batch]), recording
    )
    spy(runner._environment, "step", lambda _, action: recording["actions"].append([int(action)]))
    train_step, start = agent._train_step, agent.min_replay_history

    def counted_train_step() -> None:
        steps[np.uint8(agent.state[..., -1]).tobytes()] = agent.training_steps
        # Dopamine counts the replay's slots, which differ from the steps by a few for each episode.
        agent.min_replay_history = start + inside.stored() - agent.training_steps
        if agent.training_steps <= pair["steps"]:
            train_step()

    agent._train_step = counted_train_step
    while agent.training_steps <= pair["steps"]:
        runner._run_one_episode()
    runner._checkpoint_experiment(2)
    inside.copy_target_to_network()
    runner._checkpoint_experiment(3)
    about = json.dumps({"operative_config": gin.operative_config_str().splitlines()})
    np.savez(
        folder / "notes.npz", about=about, actions=recording["actions"], rows=np.array(recording["rows"], np.int16)
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
