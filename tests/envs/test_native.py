"""Native batches: gymnasium's vector environments in each autoreset mode, and EnvPool."""

import contextlib
import copy
import functools
import importlib.util
import itertools
import os
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList

import graphrl
from graphrl import InputError, RunError
from graphrl.config.layers import Layer
from graphrl.config.yaml_files import read_file
from graphrl.envs.source import EnvSource
from graphrl.envs.spaces import read_specs
from graphrl.envs.vector import batch, make_vector_env
from graphrl.envs.vector.backends import resolve_backend
from graphrl.store.folder import RunFolder
from graphrl.training.resolve import resolve

import support

MODES = [mode.value for mode in AutoresetMode]
needs_envpool = pytest.mark.skipif(not importlib.util.find_spec("envpool"), reason="needs the envpool extra")


class Clocks(gym.vector.VectorEnv):
    """Environment i observes (i, its episode's number, the step), and its reward is the step's number.

    Its episodes last 3 + i steps, and the even ones end by truncation. Like many batches, it obeys a reset_mask only
    if autoreset is disabled.
    """

    single_observation_space, single_action_space = spaces.Box(0, np.inf, (3,)), spaces.Discrete(2)

    def __init__(self, num_envs, mode="NextStep"):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.mode, self.obs = mode, np.zeros((num_envs, 3), np.float32)

    def reset(self, *, seed=None, options=None):
        if options and self.mode == "Disabled":
            self.begin(options["reset_mask"])
        else:
            self.obs[:], self.ended = 0, np.zeros(self.num_envs, bool)
            self.obs[:, 0] = np.arange(self.num_envs)
        return self.obs, {}

    def begin(self, mask):
        self.obs[mask, 1] += 1
        self.obs[mask, 2], self.ended = 0, self.ended & ~mask

    def step(self, actions):
        self.obs[:, 2] += 1
        assert self.mode == "NextStep" or not self.ended.any()
        self.begin(self.ended)
        reward, self.ended = self.obs[:, 2].copy(), self.obs[:, 2] == 3 + self.obs[:, 0]
        terminated, truncated = self.ended & (self.obs[:, 1] % 2 == 1), self.ended & (self.obs[:, 1] % 2 == 0)
        info = {"is_success": terminated, "_is_success": self.ended}
        if self.mode == "SameStep" and self.ended.any():
            info = {"final_obs": self.obs.copy(), "final_info": info}
            self.begin(self.ended)
        return self.obs, reward, terminated, truncated, info


class Clock(gym.Env):
    """A single environment of `Clocks`."""

    observation_space, action_space = Clocks.single_observation_space, Clocks.single_action_space

    def __init__(self, index):
        self.obs = np.array([index, -1, 0], np.float32)

    def reset(self, *, seed=None, options=None):
        self.obs = np.array([self.obs[0], self.obs[1] + 1, 0], np.float32)
        return self.obs, {}

    def step(self, action):
        index, episode, step = self.obs = self.obs + np.float32([0, 0, 1])
        terminated, truncated = (bool(step == 3 + index and episode % 2 == odd) for odd in (1, 0))
        return self.obs, step, terminated, truncated, {"is_success": terminated}


def synchronous(num_envs, mode="NextStep"):
    return SyncVectorEnv([functools.partial(Clock, i) for i in range(num_envs)], autoreset_mode=mode)


class KeepsState(Clocks):
    def get_state(self):
        return {"obs": self.obs.copy(), "ended": self.ended.copy()}

    def set_state(self, state):
        self.obs, self.ended = state["obs"], state["ended"]


EVERY_BATCH = pytest.mark.parametrize(("make", "mode"), list(itertools.product([Clocks, synchronous], MODES)))


def loop_of(algo, make, mode="NextStep", **settings):
    settings |= {"env_kwargs": {"mode": mode}, "num_envs": 3, "hidden_sizes": [], "optimizer": "sgd"}
    return contextlib.closing(support.plan(algo, make, **settings).build_loop())


@EVERY_BATCH
def test_a_replay_holds_only_real_transitions_and_bootstraps_from_the_true_last_observation(make, mode, monkeypatch):
    monkeypatch.setattr("graphrl.loops.collector.REPLAY_SPAN", 17)
    with loop_of("dqn", make, mode, n_step=2, gamma=0.5, learning_starts=999) as loop:
        episodes = [episode for _ in range(60) for episode in loop.advance()]
        items = loop.replay.get_state()["columns"]
    (index, episode, step), (*same, reached) = items["obs"].T, items["next_obs"].T
    spanned, last = reached - step, reached == 3 + index
    assert len(step) >= 180 - 3 and len({*zip(index, episode, step, strict=True)}) == len(step)
    np.testing.assert_array_equal(same, [index, episode])
    np.testing.assert_array_equal(items["reward"], np.where(spanned == 2, step + 1 + (step + 2) / 2, step + 1))
    np.testing.assert_array_equal(items["discount"], np.where(last & (episode % 2 == 1), 0, 0.5**spanned))
    assert set(spanned) == {1, 2} and set(episode[last] % 2) == {0, 1}
    assert {(one.length, one.score) for one in episodes} == {(3, 6), (4, 10), (5, 15)}
    assert [one.info["is_success"] for one in episodes if one.length == 3][:4] == [False, True] * 2


@EVERY_BATCH
def test_a_rollout_holds_only_real_steps_in_their_order(make, mode):
    with loop_of("ppo", make, mode, rollout_steps=20, lstm_size=4, sequence_length=4) as loop:
        steps = support.advance(loop, 3 * 39).rollout.take()
    assert loop.learner.updates and steps.reward.shape == (19, 3)
    np.testing.assert_array_equal(steps.next_obs["obs"], steps.obs["obs"] + [0, 0, 1])
    np.testing.assert_array_equal(steps.done, steps.next_obs["obs"][..., 2] == [3, 4, 5])
    np.testing.assert_array_equal(steps.obs["obs"][1:, :, 2], np.where(steps.done, 0, steps.reward)[:-1])
    np.testing.assert_array_equal(steps.extras["state"].any(axis=2), steps.obs["obs"][..., 2] > 0)


@pytest.mark.parametrize("mode", MODES)
def test_a_stack_of_frames_never_spans_a_reset(mode):
    with loop_of("dqn", Clocks, mode, frame_stack=3, n_step=1, learning_starts=999) as loop:
        stacks = support.advance(loop, 60).replay.get_state()["columns"]["next_obs"]
    assert (stacks[:, :, :2] == stacks[:, :1, :2]).all()
    np.testing.assert_array_equal(stacks[:, :, 2], np.maximum(stacks[:, -1:, 2] + [-2, -1, 0], 0))


@pytest.mark.parametrize(("make", "mode"), [(Clocks, "Disabled"), *((synchronous, mode) for mode in MODES)])
def test_max_episode_steps_cuts_single_environments_off(make, mode):
    with loop_of("dqn", make, mode, max_episode_steps=4, n_step=2, learning_starts=999) as loop:
        assert {episode.length for _ in range(30) for episode in loop.advance()} == {3, 4}
        items = loop.replay.get_state()["columns"]
    assert items["discount"][items["obs"][:, 0] == 2].all()


CARTPOLES = {"env": "CartPole-v1", "env_backend": "native", "num_envs": 4}
POOL = {"env": "CartPole-v1", "env_backend": "envpool", "num_envs": 4, "max_episode_steps": 15}
ON_WORKERS = {"workers": 2, "worker_backend": "in_process", "total_timesteps": 300}


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        support.thorough("ppo", CARTPOLES),
        ("dqn", CARTPOLES | {"max_episode_steps": 15}),
        ("ppo", CARTPOLES | ON_WORKERS),
        support.thorough("dqn", CARTPOLES | ON_WORKERS | {"block_steps": 10}),
        support.thorough("dqn", {"env": KeepsState, "num_envs": 3}),
        support.thorough("dqn", {"env": synchronous, "num_envs": 3, "env_kwargs": {"mode": "SameStep"}}),
        pytest.param("ppo", POOL, marks=[needs_envpool, pytest.mark.thorough]),
        pytest.param("dqn", POOL | ON_WORKERS | {"block_steps": 10}, marks=needs_envpool),
    ],
)
def test_a_run_on_a_batch_resumes_exactly(algo, settings):
    settings = {"total_timesteps": 100} | settings
    whole, paused = (
        support.train(algo, stop_at=stop, **settings) for stop in (None, settings["total_timesteps"] * 2 // 3)
    )
    resumed = graphrl.resume(paused, env=settings["env"] if callable(settings["env"]) else None, quiet=True)
    assert resumed.weights_sha256 == whole.weights_sha256 and resumed.exact
    assert support.rows(resumed, "episodes") == support.rows(whole, "episodes") != []
    assert read_file(resumed.path / "config.yaml")["env_backend"] == settings.get("env_backend", "native")


@pytest.mark.parametrize(
    ("source", "key"),
    [
        (EnvSource("own state", function=KeepsState, backend="auto"), "own"),
        (EnvSource("replayed", {"mode": "SameStep"}, synchronous, backend="auto"), "actions"),
        (EnvSource("CartPole-v1", limit=5, backend="native"), "actions"),
        pytest.param(EnvSource("CartPole-v1", limit=5, backend="envpool"), "actions", marks=needs_envpool),
    ],
)
def test_a_restored_batch_continues_identically(source, key, open_envs):
    original, restored = open_envs(source, 3), open_envs(source, 3, seed=1)
    for actions in np.random.default_rng(0).integers(2, size=(12, 3)):  # Every phase of an episode, and of a reset.
        restored.set_state(state := copy.deepcopy(original.get_state()))
        assert key in state["envs"][0] and restored.restart_reasons == [None] * 3
        np.testing.assert_equal(restored.step(actions), original.step(actions))


@pytest.mark.parametrize("limit", ["MAX_REPLAY_SECONDS", "MAX_RECORD_BYTES"])
def test_a_batch_that_would_take_too_long_to_replay_starts_new_episodes_and_says_so(limit, monkeypatch):
    monkeypatch.setattr(batch, limit, 0)
    paused = support.train("dqn", stop_at=20, total_timesteps=30, **CARTPOLES)
    assert paused.exact and not (run := graphrl.resume(paused, quiet=True)).exact and run.status == "finished"
    assert "A new episode was started" in RunFolder(run).manifest()["inexact_because"][0]["reason"]


@pytest.mark.parametrize("settings", [CARTPOLES, pytest.param(POOL, marks=needs_envpool)])
def test_evaluation_video_collect_and_check_use_the_batch(settings, short_check):
    run = support.train("dqn", total_timesteps=8, **settings)
    scores = graphrl.evaluate(run, episodes=3, video="film.mp4")
    assert scores.returns == scores.lengths and imageio_ffmpeg.count_frames_and_secs("film.mp4")[0] == scores.lengths[0]
    collected, data = graphrl.collect(run, "steps.npz", episodes=3), np.load("steps.npz")
    assert len(data["rewards"]) == data["rewards"].sum() == sum(collected.lengths)
    findings = graphrl.check("CartPole-v1", env_backend=settings["env_backend"], quiet=True)
    assert {one.level for one in findings} == {"ok"} and findings[0].text == f"Back end: {settings['env_backend']}"


def breaking(what, value):
    class Broken(Clocks):
        def step(self, actions):
            result = list(super().step(actions))
            result[what] = value
            return result

    return Broken


def without_a_mode(num_envs):
    envs = Clocks(num_envs)
    envs.metadata = {}
    return envs


@pytest.mark.parametrize(
    ("env", "settings", "text"),
    [
        (Clocks, {"wrappers": ["gymnasium.wrappers:ClipReward"]}, "native batch, does not support wrappers"),
        (Clocks, {"env_processes": 2}, "does not support env_processes"),
        (Clocks, {"max_episode_steps": 2}, "max_episode_steps would have to reset single"),
        (lambda num_envs: Clocks(5), {}, "asked for 1 environments, and has 5"),
        (lambda: Clocks(2), {}, "a function that takes num_envs"),
        (without_a_mode, {}, "autoreset_mode"),
        (Clocks, {"env_backend": "python"}, "env_backend=python cannot step"),
        (lambda num_envs: gym.vector.VectorEnv(), {}, "has no single_observation_space"),
        (breaking(0, np.zeros((7, 3))), {}, "a batch of . has the shape"),
        (breaking(1, np.zeros((2, 2))), {}, "one number and two flags"),
        (breaking(4, {}), {"env_kwargs": {"mode": "SameStep"}}, "no final_obs"),
        (
            "CartPole-v1",
            {"env_backend": "native", "hindsight": 2, "n_step": 1},
            "env_backend=native does not support hindsight",
        ),
        ("Acrobot-v1", {"env_backend": "native"}, "has no vector_entry_point"),
        ("ALE/Pong-v5", {"env_backend": "native", "env_kwargs": {"mode": 1}}, "does not support env_kwargs.mode"),
        ("ALE/Pong-v5", {"env_backend": "native", "atari_preprocessing": False}, "atari_preprocessing=false"),
        pytest.param("CartPoel-v1", {"env_backend": "envpool"}, "Did you mean 'CartPole-v1'", marks=needs_envpool),
    ],
)
def test_what_a_back_end_does_not_support_is_rejected_by_name(env, settings, text):
    with pytest.raises(InputError, match=text):
        support.train("dqn", env, "run", num_envs=2, **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(("what", "shape", "text"), [(0, (2, 3), "observation"), (1, (2,), "reward")])
def test_a_nan_in_any_row_stops_the_run(what, shape, text, open_envs):
    source = EnvSource("broken", backend="auto", function=breaking(what, np.where(np.indices(shape)[0], np.nan, 0)))
    envs = open_envs(source, 2)
    with pytest.raises(RunError, match=f"NaN or infinite {text}"):
        envs.step(np.zeros(2, np.int32))


@pytest.mark.parametrize(
    ("env", "settings", "backend"),
    [
        ("ALE/Pong-v5", {}, "native"),
        ("PongNoFrameskip-v4", {"env_kwargs": {"full_action_space": True}}, "native"),
        ("ALE/Pong-v5", {"wrappers": ["graphrl.wrappers:PressFire"]}, "python"),
        ("ALE/Pong-v5", {"env_kwargs": {"mode": 1}}, "python"),
        ("CartPole-v1", {}, "python"),
        (Clocks, {}, "native"),
        (lambda num_envs=1: gym.make("CartPole-v1"), {}, "python"),
        (lambda num_envs=4: gym.make("CartPole-v1", max_episode_steps=90 // (num_envs - 1)), {}, "python"),
    ],
)
def test_which_back_end_auto_picks(env, settings, backend):
    if not settings:
        plan = support.plan("dqn", env)
        assert plan.settings.env_backend == plan.source.backend == plan.evaluation.source.backend == backend
    else:  # A plan would load the game.
        settings = resolve([Layer("test", {"algo": "dqn", "env": env, **settings})])
        sources = EnvSource.for_training(settings), EnvSource.for_evaluation(settings)
        assert [resolve_backend(source).backend for source in sources] == [backend] * 2


@needs_envpool
@pytest.mark.parametrize(("eval_env", "backend"), [("graphrl/Catch-v0", "python"), ("Acrobot-v1", "envpool")])
def test_an_eval_env_that_envpool_lacks_falls_back_to_auto(eval_env, backend):
    assert resolve_backend(EnvSource(eval_env, backend="envpool", backend_required=False)).backend == backend
    assert (
        resolve_backend(EnvSource("mine", function=Clocks, backend="envpool", backend_required=False)).backend
        == "native"
    )


def steps_of(make, mode, count=3):
    source = EnvSource("mine", backend="auto", kwargs={"mode": mode}, function=make)
    with contextlib.closing(make_vector_env(source, read_specs(source), [np.random.default_rng(0)] * count)) as envs:
        return [envs.step(np.zeros(count, np.int32)) for _ in range(8)]


@pytest.mark.parametrize("mode", MODES)
def test_infos_may_come_as_a_list(mode):
    listed = steps_of(lambda num_envs, mode: DictInfoToList(synchronous(num_envs, mode)), mode)
    expected = [one for step in steps_of(synchronous, mode) for one in step.finished]
    assert [one for step in listed for one in step.finished][:3] == expected[:3] and expected[0].info


def test_final_observations_may_be_batched_as_a_tuple():
    class Pairs(Clocks):
        single_observation_space = spaces.Tuple([spaces.Box(-99, 99, (3,))] * 2)

        def reset(self, **options):
            return (obs := super().reset(**options)[0], -obs), {}

        def step(self, actions):
            obs, *rest, info = super().step(actions)
            return (obs, -obs), *rest, {"final_obs": (last := info.get("final_obs", obs), -last)}

    for pair, plain in zip(steps_of(Pairs, "SameStep", 2), steps_of(Clocks, "SameStep", 2), strict=True):
        np.testing.assert_array_equal(list(pair.next_obs.values()), [plain.next_obs["obs"], -plain.next_obs["obs"]])


def test_a_batch_that_ignores_its_reset_mask_is_refused():
    class ResetsAll(Clocks):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    with pytest.raises(InputError, match="that its reset_mask left out"):
        steps_of(ResetsAll, "Disabled")


def test_a_signal_to_the_runs_process_group_spares_the_processes_of_a_batch(open_envs):
    source = EnvSource("mine", backend="auto", function=lambda num_envs: gym.make_vec("CartPole-v1", num_envs, "async"))
    assert os.getpgid(0) not in [os.getpgid(process.pid) for process in open_envs(source, 2).env.processes]


@needs_envpool
@pytest.mark.parametrize(("env", "limit"), [("Pendulum-v0", 200), support.thorough("HalfCheetah-v3", 1000)])
def test_envpools_old_ids_bootstrap_at_their_time_limits(env, limit, caplog):
    plan = support.plan("ddpg", env, env_backend="envpool", num_envs=2, learning_starts=9999)
    with contextlib.closing(plan.build_loop()) as loop:
        assert [one.length for _ in range(limit + 1) for one in loop.advance()] == [limit] * 2
        items = loop.replay.get_state()["columns"]
    follows = (items["next_obs"][:-2] == items["obs"][2:]).all(axis=1)
    assert items["discount"].all() and np.flatnonzero(~follows).tolist() == [2 * limit - 2, 2 * limit - 1]
    assert not caplog.messages
