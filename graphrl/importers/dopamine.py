"""Reading Dopamine's checkpoints: `tf_ckpt-N` of its TensorFlow agents, and the pickle `ckpt.N` of its JAX agents.

A checkpoint holds only weights. The rest comes from the run's gin file, or else from Dopamine's defaults.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from graphrl.algorithms import registry
from graphrl.config.fields import Flag
from graphrl.config.training import common_keys
from graphrl.core.errors import InputError
from graphrl.core.specs import Arrays, Specs, safe_name
from graphrl.importers import gin, unpickling
from graphrl.importers.adapt_weights import AdaptedWeights
from graphrl.importers.agent import ForeignAgent
from graphrl.importers.dopamine_settings import AGENTS, LIBRARY, OBS_RANGES, Translation, is_atari
from graphrl.importers.gin import Key, Reference
from graphrl.importers.named_arrays import Layer, NamedArrays
from graphrl.store import limits, tf_checkpoints
from graphrl.store.limits import UnreadableError

_FILE = re.compile(r"(?:tf_ckpt-|ckpt\.|sentinel_checkpoint_complete\.)(\d{1,9})(?:\.index|\.meta|\.data-\d+-of-\d+)?")
# A layer's name under tf.contrib.slim, Keras or Flax. Each library numbers a kind of layer in the order of use.
_LAYER = re.compile(r"(?:.*/)?(Conv|fully_connected|Dense|dense|layers|final_layer)(?:_(\d{1,4}))?")
_ADD_GIN = "Copy the run's gin file into the checkpoint's folder"


def locate(path: Path) -> Path | None:
    """Return the file that stands for the checkpoint which `path` names, or None if that is not one of Dopamine's.

    In a run's folder or its `checkpoints`, it is the latest that Dopamine marked as complete.
    """
    path = path.parent if path.name == "checkpoint" and path.is_file() else path
    if not path.is_dir():
        return _checkpoint_file(path.parent, int(match[1])) if (match := _FILE.fullmatch(path.name)) else None
    for folder in (path, path / "checkpoints"):
        matches = [match for file in folder.glob("*") if (match := _FILE.fullmatch(file.name))]
        ranked = sorted(((match[0].startswith("sentinel"), int(match[1])) for match in matches), reverse=True)
        if file := next(filter(None, (_checkpoint_file(folder, number) for _, number in ranked)), None):
            return file
    return None


def _checkpoint_file(folder: Path, iteration: int) -> Path | None:
    if any(folder.glob(f"tf_ckpt-{iteration}.*")):
        return folder / f"tf_ckpt-{iteration}.index"
    return pickled if (pickled := folder / f"ckpt.{iteration}").is_file() else None


@dataclass
class DopamineAgent(ForeignAgent):
    """One of Dopamine's agents. Its `settings` are all those that `translate` would write."""

    convolutions: list[Layer] = field(default_factory=list)
    embedding: Layer | None = None  # IQN's.
    dense: list[Layer] = field(default_factory=list)
    gin_file: Path | None = None
    is_jax: bool = False

    def env_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key in common_keys(Flag.ENV)}

    def adapt(self, specs: Specs) -> AdaptedWeights:
        """Convert the agent for an environment with these specs, or raise `UnreadableError`."""
        (part, *others), action = (part for part in specs.obs if part.is_observed), specs.action
        if others or part.path or part.kind != ("image" if self.convolutions else "real"):
            wanted = "images of uint8 from 0 to 255" if self.convolutions else "one array of real numbers"
            raise UnreadableError(f"it was made for {wanted}, and the environment has other observations")
        if action.kind != "Discrete" or action.low != (0,):
            raise UnreadableError("it needs Discrete actions that start at 0, and the environment has others")
        (actions,), outputs = action.choices, self.dense[-1].size
        if not self.gin_file and not self.embedding:
            self._assume_agent(outputs / actions)
        s = self.settings
        per_action = s.get("num_atoms") or (s["num_quantiles"] if s.get("quantiles") == "fixed" else 1)
        if outputs != actions * per_action:
            raise UnreadableError(
                f"it has {outputs} outputs, and {self.algorithm} has {per_action} for each of the environment's "
                f"{actions} actions"
            )

        layers = {f"{safe_name(f'encoder/{part.name}')}/conv_{i}": conv for i, conv in enumerate(self.convolutions)}
        hidden = "output_stream/hidden" if self.embedding else "hidden"
        layers |= {f"{hidden}_{i}": layer for i, layer in enumerate(self.dense[:-1])} | {"output": self.dense[-1]}
        if self.embedding:
            layers["embedding"] = self.embedding
        if not self.convolutions:
            name, first = next(iter(layers.items()))
            if len(first.kernel) != (size := int(np.prod(part.shape))):
                raise UnreadableError(
                    f"its network reads {len(first.kernel)} numbers, and the environment gives {size}"
                )
            # Dopamine stacks observations along the last axis, and graphrl along the first.
            rows = np.arange(size).reshape(-1, s["frame_stack"]).T.ravel()
            layers[name] = first._replace(kernel=first.kernel[rows])
        variables: Arrays = {}
        for name, (kernel, bias, _) in layers.items():
            variables |= {f"main/q/{name}/kernel": kernel.astype("f4"), f"main/q/{name}/bias": bias.astype("f4")}
        fixed = {*registry.built_in_keys(Flag.NETWORK), "num_atoms", "v_min", "v_max", "eval_epsilon"}
        self.training_settings = {key: s[key] for key in s.keys() - fixed - {"seed", "eval_freq"}}
        return AdaptedWeights({key: s[key] for key in s.keys() & fixed}, variables, {"moments": {}})

    def use(self, bindings: dict[Key, Any], env: str) -> None:
        """Take the settings from gin's bindings, or raise if the agent would act otherwise than in Dopamine."""
        origin = self.gin_file.name if self.gin_file else "Dopamine's defaults"
        try:
            translation = Translation(bindings, None, env)
        except InputError as error:
            raise InputError(f"{self.gin_file or origin}: {error}") from None
        if missing := translation.unsupported_in_acting:
            raise UnreadableError(f"{origin} asks for what graphrl lacks: {'; '.join(missing)}")
        self.algorithm, self.settings = translation.agent_name, translation.values
        self.assumed = translation.notes_on_acting
        self.left_behind += translation.unsupported
        sizes = self.settings.get("advantage_hidden_sizes" if self.embedding else "hidden_sizes")
        expected = (translation.kind.is_jax, self.settings["encoder"] != "flat", "tau_samples" in self.settings, sizes)
        if self.gin_file and expected != (self.is_jax, bool(self.convolutions), bool(self.embedding), self._sizes):
            raise UnreadableError(f"its network is not that of the {self.algorithm} agent which {origin} describes")

    @property
    def _sizes(self) -> list[int]:
        return [layer.size for layer in self.dense[:-1]]

    def assume_defaults(self, env: str, agent: str) -> None:
        """Take the settings from the weights, the environment's name and Dopamine's defaults."""
        name = f"jax_{agent}" if self.is_jax else agent
        stack = self.convolutions[0].kernel.shape[2] if self.convolutions else 1
        bindings: dict[Key, Any] = {
            Key("create_agent", "agent_name"): name,
            Key(AGENTS[name].base, "stack_size"): stack,
        }
        if not (self.convolutions and is_atari(env)):
            bindings[Key("Runner", "create_environment_fn")] = Reference("", "create_gym_environment", False)
        self.use(bindings, env)
        for key in ("env_kwargs", "max_episode_steps"):  # The environment's id decides these.
            self.settings.pop(key, None)
        self.settings["advantage_hidden_sizes" if self.embedding else "hidden_sizes"] = self._sizes
        guesses = ["--env decides about sticky actions"] if "atari_preprocessing" in self.settings else []
        if self.embedding:
            self.settings["cosine_features"] = len(self.embedding.kernel)
        if not self.convolutions:
            task = re.split("[:/]", env)[-1].partition("-v")[0].lower()
            low, high = OBS_RANGES.get(task, (None, None))
            self.settings |= {"encoder": "flat", "obs_low": low, "obs_high": high}
            guesses.append(f"observations are {'rescaled as for ' + task if low else 'not rescaled'}")
        if agent == "rainbow":
            guesses.append("vmax is 10")
        self.assumed.append(
            f"There is no gin file, so graphrl assumes the defaults of Dopamine's {self.algorithm} agent"
            f"{': ' if guesses else ''}{'; '.join(guesses)}. {_ADD_GIN} to use its values."
        )

    def _assume_agent(self, outputs_per_action: float) -> None:
        agents = {1: "dqn", 51: "rainbow"} | ({200: "quantile"} if self.is_jax else {})
        if outputs_per_action not in agents:
            raise UnreadableError(
                f"it has {outputs_per_action:g} outputs for each of the environment's actions, as no agent has by "
                f"default. {_ADD_GIN}"
            )
        self.assume_defaults(self.settings["env"], agents[int(outputs_per_action)])


def read(file: Path, env: str) -> DopamineAgent:
    """Read the checkpoint that `locate` found, for the environment `env`."""
    agent = DopamineAgent(LIBRARY, "", is_jax=file.suffix != ".index")
    _take_layers(agent, _jax_arrays(file, agent) if agent.is_jax else _tf_arrays(file, agent))
    agent.left_behind += ["the target network", "the optimizer's state", "the replay buffer"]
    folders = [file.parent, *([file.absolute().parents[1]] if file.absolute().parent.name == "checkpoints" else [])]
    found = [one for folder in folders for one in sorted(folder.glob("[!.]*.gin")) if one.is_file()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} may describe the agent. Keep only the run's gin file there.")
    if found:
        agent.gin_file = found[0]
        agent.files.append(found[0])
        agent.use(gin.read(found[0]), env)
    else:  # Which of the others it is will show in the number of outputs for each action.
        agent.assume_defaults(env, "implicit_quantile" if agent.embedding else "dqn")
    return agent


def _tf_arrays(index: Path, agent: DopamineAgent) -> Arrays:
    """Return the online network's arrays. The pickle beside them holds only counters and logs, and is not opened."""
    agent.files += [index, *sorted(index.parent.glob(f"{index.stem}.data-*"))]
    with tf_checkpoints.opened(index.with_suffix("")) as reader:
        names = [name for name in reader.shapes if not re.match(f"Target/|{tf_checkpoints.OPTIMIZER_STATE}", name)]
        if not any(name.startswith("Online/") for name in names):
            raise UnreadableError("it has no scope Online/, as Dopamine's agents do. Load its weights with --init-from")
        return reader.read(names)


def _jax_arrays(file: Path, agent: DopamineAgent) -> dict[str, Any]:
    agent.files.append(file)
    bundle = unpickling.loads(limits.read_file(file))
    if not isinstance(bundle, dict) or "online_params" not in bundle:
        raise UnreadableError(f"it holds no weights, and there is no tf_ckpt-{file.suffix[1:]} beside it")
    layers = bundle["online_params"].get("params", bundle["online_params"])
    return {f"{name}/{part}": array for name, arrays in layers.items() for part, array in arrays.items()}


def _take_layers(agent: DopamineAgent, by_name: Arrays) -> None:
    arrays, scopes = NamedArrays(by_name), {name.rpartition("/")[0] for name in by_name}
    matches = filter(None, map(_LAYER.fullmatch, sorted(scopes)))
    # Keras calls IQN's embedding `dense`, which the other libraries number as the first dense layer.
    for match in sorted(matches, key=lambda m: (m[1] == "final_layer", m[1] != "dense", int(m[2] or 0))):
        (agent.convolutions if match[1] == "Conv" else agent.dense).append(arrays.layer(match[0]))
    arrays.finish()
    if len(agent.convolutions) not in (0, 3) or not agent.dense or (agent.convolutions and len(agent.dense) > 3):
        raise UnreadableError("its network is none of Dopamine's MLPs and Nature CNNs")
    if agent.convolutions and len(agent.dense) == 3:
        agent.embedding = agent.dense.pop(0)
