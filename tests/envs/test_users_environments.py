"""Environments as users write them: each gives the right result, or is refused, or gets one warning."""

import fcntl
import os
import random
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import graphrl
from graphrl import InputError, RunError
from graphrl.cli import main
from graphrl.config.layers import Layer
from graphrl.extend import Callback
from graphrl.store.folder import RunFolder
from graphrl.training.resolve import resolve
from graphrl.user_code import references
from graphrl.user_code.shipping import Shipment

import support
from sample_envs import Counter, FourValueStep, SeedlessReset, Unseeded

PIXELS = spaces.Box(0, 255, (8, 8, 1), np.uint8)
PAIR = spaces.Box(-9, 9, (2,))


class Shows(gym.Env):
    """Shows `usual`, and from its step `at` on, `odd`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, odd, usual=None, at=0, reward=1.0, info=None):
        self.observation_space, self.odd, self.usual, self.at = space, odd, usual, at
        self.reward, self.info, self.steps = reward, info or {}, 0

    def reset(self, *, seed=None, options=None):
        return self.odd if self.steps >= self.at else self.usual, self.info

    def step(self, action):
        self.steps += 1
        return self.reset()[0], self.reward, True, False, self.info


class Masked(Shows):
    def action_masks(self):
        return [True, False]


def reasons(run):
    return " ".join(entry["reason"] for entry in RunFolder(run).manifest()["inexact_because"])


def checked(monkeypatch, capsys, make):
    monkeypatch.setattr(sys.modules["sample_envs"], "made", make, raising=False)
    return main(["check", "--env", "sample_envs:made"]), capsys.readouterr().out


@pytest.mark.parametrize("frame_stack", [1, 2])
@pytest.mark.parametrize(
    ("space", "odd", "text"),
    [
        (PIXELS, np.full((8, 8, 1), 0.9, "f"), "float32 values from 0.9 to 0.9 in obs, whose space has uint8"),
        (PIXELS, np.full((8, 8, 1), 300), "int64 values from .*300"),
        (spaces.Discrete(3), 3, "gave 3 in obs.*0 to 2"),
        (spaces.Discrete(3, start=1), 0, "gave 0 in obs.*1 to 3"),
        (spaces.Discrete(3), 1.5, "float64 values.*int64 categories"),
        (spaces.Dict(floor=spaces.Discrete(3)), {"floor": -1}, "gave -1 in obs.floor"),
        (PAIR, np.zeros(3), r"shape \(.*3,?\), and its space \(.*2,?\)"),
    ],
)
def test_an_observation_that_would_be_destroyed_is_refused_at_the_start(space, odd, text, frame_stack):
    with pytest.raises(InputError, match=text):
        support.train("dqn", lambda: Shows(space, odd), "run", frame_stack=frame_stack)
    assert not Path("run").exists()


def test_it_is_refused_in_a_late_step_and_by_predict_too():
    space, fine = spaces.Dict(eye=PIXELS, n=spaces.MultiDiscrete([2, 3])), {"eye": np.ones((8, 8, 1)), "n": [1, 2]}
    policy = graphrl.load(support.train("dqn", lambda: Shows(space, fine), total_timesteps=1))
    for odd, text in [({"n": [2, 2]}, "gave 2 in obs.n"), ({"eye": fine["eye"] / 2}, "would be black")]:
        with pytest.raises(RunError, match=f"step 300.*{text}"):
            late = {"total_timesteps": 400, "learning_starts": 390}
            support.train("dqn", lambda odd=odd: Shows(space, fine | odd, fine, at=300), **late)
        with pytest.raises(InputError, match=text):
            policy.predict(fine | odd)


@pytest.mark.parametrize(
    ("make", "text", "status"),
    [
        (lambda: Shows(spaces.Box(0, 1, (2, 3)), np.zeros(6)), "shape (6,), and its space has (2, 3)", 1),
        (lambda: Shows(PAIR, [0, 12]), "holds 12 where the bounds are -9 and 9", 1),
        (lambda: Shows(PAIR, [0, 12], [0, 0], at=99), "holds 12", 1),
        (lambda: Shows(spaces.Box(0, 9, (1,), int), [0.5]), "holds fractions, and its space has int64", 1),
        (lambda: Shows(PIXELS, np.full((8, 8, 1), 99.5)), "fractions are cut off", 1),
        (lambda: Masked(PAIR, [0, 0]), "action masks", 0),
        (lambda: Shows(PAIR, [0, 0], info={"action_mask": [1, 0]}), "action masks", 0),
        (lambda: Shows(spaces.Box(0, 255, (7, 7, 3), np.uint8), np.ones((7, 7, 3), np.uint8)), "obs is 7x7", 0),
    ],
)
def test_what_may_be_meant_gets_one_warning_which_check_gives_too(make, text, status, caplog, monkeypatch, capsys):
    run = support.train("dqn", make, learning_starts=199, num_envs=2, eval_freq=100)
    (warning,) = caplog.messages
    assert run.status == "finished" and text in warning
    found, printed = checked(monkeypatch, capsys, make)
    assert found == status and printed.count(text) == 1 and "Give pixels" not in printed


@pytest.mark.parametrize(
    "make",
    [
        lambda: Shows(spaces.Box(-9, 9, (2,), np.float64), np.array([0.5, True], object), reward=np.ones(1)),
        lambda: Shows(spaces.Box(0, 0.1, (1,), np.float64), 0.1, reward=[1]),
        lambda: Shows(spaces.Discrete(2), np.ones(1), reward=True),
    ],
)
def test_harmless_forms_pass_training_and_check_in_silence(make, caplog, monkeypatch, capsys):
    assert support.train("dqn", make, total_timesteps=5).eval_return_mean == 1 and not caplog.messages
    assert checked(monkeypatch, capsys, make)[0] == 0


@pytest.mark.parametrize("reward", [None, np.zeros(2), (1, 2), {"speed": 1}])
def test_a_reward_that_is_no_number_gets_one_sentence(reward):
    with pytest.raises(InputError, match=r"gave the reward .* must return one number as its reward\.$"):
        support.train("dqn", lambda: Shows(PAIR, [0, 0], reward=reward))


class NoOptions(Counter):
    def reset(self, seed=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize("cls", [SeedlessReset, NoOptions, FourValueStep])
def test_an_old_reset_or_step_behaves_the_same_bare_wrapped_and_stacked(cls):
    def stored(env, **settings):
        loop = support.advance(support.plan("ddpg", env, max_episode_steps=3, **settings).build_loop(), 7)
        return loop.replay.get_state(), loop.collector.envs.obs["obs"].ravel().tolist()

    expected = stored(Counter)
    assert expected[1] == [1]
    for env, settings in [(cls, {}), (cls, {"wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]})]:
        np.testing.assert_equal(stored(env, **settings), expected)
    if cls is not FourValueStep:
        np.testing.assert_equal(stored(lambda: gym.wrappers.RecordEpisodeStatistics(cls())), expected)
    assert stored(cls, frame_stack=3)[1] == [0, 0, 1]  # It writes into one array, and yet the frames differ.


class Global(Counter):
    def __init__(self):
        super().__init__(rewards=range(7))
        self.bias = np.random.random()

    def step(self, action):
        obs, *rest = super().step(action)
        return obs + np.float32(abs(np.random.randn()) + random.random() + random.gauss(0, 1) ** 2 + self.bias), *rest


def test_the_global_generators_repeat_resume_and_stay_the_callers():
    class Draws(Callback):
        def on_episode(self, step, score, length):
            drawn.append((random.random(), np.random.randn()))

    drawn, python, numpy = [], random.Random(5), np.random.RandomState(5)
    random.seed(5)
    np.random.seed(5)
    whole = support.train("ddpg", Global, num_envs=2, callbacks=[Draws()])
    resumed = graphrl.resume(
        support.train("ddpg", Global, num_envs=2, stop_at=94, eval_freq=30), env=Global, quiet=True
    )
    graphrl.evaluate(whole, episodes=1, env=Global)
    drawn.append((random.random(), np.random.randn()))
    assert drawn == [(python.random(), numpy.randn()) for _ in range(29)]
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256
    assert support.train("ddpg", Global, num_envs=2, env_processes=2).weights_sha256 == whole.weights_sha256


class Late(Unseeded):
    """Only after the trial's steps does it draw from the operating system."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return (Unseeded if self.steps > 60 else Counter).step(self, action)


def test_a_run_that_cannot_repeat_never_says_exact_and_verify_names_the_cause():
    run = support.train("ddpg", Unseeded)
    assert not run.exact and "gave different episodes" in graphrl.verify(run, env=Unseeded).causes[0]
    assert "restore_env off" in reasons(support.train("ddpg", Counter, restore_env=False, total_timesteps=1))
    (cause,) = graphrl.verify(support.train("ddpg", Late), env=Late).causes
    assert "two repeats differ" in cause


def test_verify_names_an_edited_config_and_edited_code():
    shutil.copy(support.SAMPLE_ENVS, "mine.py")
    run = support.train("ddpg", "mine.py:Counter", "run")
    for file, old, new in [
        ("config.yaml", "gamma: 0.99", "gamma: 0.5"),
        ("code/env/mine.py", "(1, 2, 4, 8)", "(1, 3)"),
    ]:
        text = Path("run", file).read_text()
        Path("run", file).write_text(text.replace(old, new))
        causes = graphrl.verify(run, trust_code=True).causes
        Path("run", file).write_text(text)
        assert causes[-1] == f"{file} has been edited" and len(causes) == 1 + ("code" in file)


class Curriculum(Counter):
    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(self.episodes), *rest


def test_a_resume_is_not_exact_where_earlier_episodes_show_in_later_ones():
    paused = support.train("ddpg", Curriculum, stop_at=8)  # At an episode's start, where a replay finds nothing amiss.
    assert paused.exact and "from one episode to the next" in reasons(graphrl.resume(paused, env=Curriculum))


class SlowCurriculum(Curriculum):
    def step(self, action):
        obs, episodes, *rest = super().step(action)
        return obs, float(episodes > 40), *rest


class MustFinish(Counter):
    playing = False

    def reset(self, **options):
        assert not self.playing
        self.playing = True
        return super().reset(**options)

    def step(self, action):
        result = super().step(action)
        self.playing = not result[2]
        return result


@pytest.mark.parametrize(("env", "text"), [(SlowCurriculum, "SlowCurriculum.episodes"), (MustFinish, "to the next")])
def test_a_resume_tells_of_what_the_trial_could_not_show(env, text):
    assert text in reasons(graphrl.resume(support.train("ddpg", env, stop_at=30), env=env, quiet=True))


class Seeded:
    """Takes any keywords in reset and ignores them, and has a set_state for another purpose."""

    observation_space, action_space = PAIR, Counter.action_space

    def seed(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self, **options):
        return self.generator.random(2)

    def step(self, action):
        info = {"tensor": type("Tensor", (), {"__array__": lambda self: 1 / 0})()}
        info["itself"] = info
        return self.reset(), 0, self.generator.random() < 0.2, info

    def get_state(self): ...
    def set_state(self, position, velocity): ...


class Forwards:
    def __init__(self):
        self.env = Seeded()
        self.env.reset = lambda: Seeded.reset(self.env)

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self, **options):
        return self.env.reset(**options)


@pytest.mark.parametrize("env", [Seeded, Forwards])
def test_classes_without_a_base_are_seeded_by_their_method_and_may_put_anything_into_info(env):
    whole, paused = support.whole_and_paused("ddpg", env, 51)
    resumed = graphrl.resume(paused, env=env, quiet=True)
    assert resumed.exact and resumed.weights_sha256 == whole.weights_sha256


def test_what_a_file_draws_on_import_is_the_same_in_every_run():
    for name in "ab":
        Path(f"{name}.py").write_text("import numpy as np\nX = np.random.default_rng().random(), np.random.random()")
    assert references.load("a.py:X") == references.load("b.py:X")


@pytest.mark.parametrize(
    ("env", "other", "text"),
    [
        (Counter, lambda: Counter(rewards=(1, 2, 4, 9)), "not the one that the run began with"),
        (Counter, lambda: gym.wrappers.TimeLimit(Counter(), 500), "not the one that the run began with"),
        ("Pendulum-v1", lambda: gym.make("Pendulum-v1", max_episode_steps=150), "took the place"),
    ],
)
def test_a_resume_in_another_environment_ends_exactness(env, other, text):
    run = graphrl.resume(support.train("ddpg", env, stop_at=8), env=other, quiet=True)
    assert not run.exact and text in reasons(run)


class OneSeat(Counter):
    def __init__(self):
        super().__init__(rewards=range(7))
        self.seat = os.open("seat", os.O_CREAT)
        try:
            fcntl.flock(self.seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self.seat)
            raise

    def close(self):
        os.close(self.seat)


class SharesItsArray(Counter):
    array = np.zeros(1, np.float32)

    def __init__(self):
        super().__init__(rewards=range(7))
        self.shown = self.array


THE_ONE = Counter(rewards=range(7))
ON_A_WORKER = {"workers": 1, "worker_backend": "in_process"}


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("ddpg", OneSeat, {}),
        ("ppo", OneSeat, ON_A_WORKER),
        ("ddpg", OneSeat, ON_A_WORKER | {"block_steps": 10}),
        ("ppo", lambda: THE_ONE, {}),
        ("ddpg", SharesItsArray, {}),
    ],
)
def test_a_simulator_with_one_seat_trains_and_is_evaluated_as_any_other(algo, env, settings):
    run, usual = (support.train(algo, e, eval_freq=45, **settings) for e in (env, lambda: Counter(rewards=range(7))))
    assert run.exact and run.weights_sha256 == usual.weights_sha256
    assert all(support.rows(run, name) == support.rows(usual, name) for name in ("episodes", "eval"))
    with pytest.raises(InputError, match="set num_envs to 1"):
        support.train(algo, env, num_envs=2)


def test_0_episodes_turn_evaluation_off():
    run = support.train("ddpg", "Pendulum-v1", eval_episodes=0, eval_freq=50)
    assert (
        run.eval_return_mean is None and support.rows(run, "eval") == [] and graphrl.evaluate(run, episodes=1).returns
    )


READS_DATA = """
from pathlib import Path
from sample_envs import Counter

def named():
    return Counter([float(x) for x in (Path(__file__).parent / "data" / "pay.csv").read_text().split()])

def computed():
    return Counter([float(x) for x in Path(__file__).with_suffix(".txt").read_text().split()])
"""


def test_data_beside_the_source_serves_resume_evaluate_verify_and_other_machines():
    Path("mine/data").mkdir(parents=True)
    for name, text in {"env.py": READS_DATA, "data/pay.csv": "1 2 3", "env.txt": "4 5"}.items():
        Path("mine", name).write_text(text)
    runs = {
        name: support.train("ddpg", f"mine/env.py:{name}", name, stop_at=50, include_files=listed)
        for name, listed in (("computed", []), ("named", ["data"]))
    }
    parcel = Shipment.pack(support.plan("ddpg", "mine/env.py:named").source)
    assert graphrl.evaluate(runs["computed"], episodes=1).mean == 9 and graphrl.resume(runs["computed"]).exact
    Path("mine/data/pay.csv").write_text("7")
    assert graphrl.evaluate(runs["named"], episodes=1).mean == 6
    shutil.rmtree("mine")
    assert graphrl.resume(runs["named"]).exact and graphrl.verify(runs["named"]).identical
    for name in parcel.data:
        del sys.modules[name]
    assert parcel.unpack().function().rewards == [1, 2, 3]


REGISTERS = """
import gymnasium as gym
from sample_envs import Counter

class Lift(Counter):
    def __init__(self, config=None):
        super().__init__([config["cars"]["count"] if config else 1], terminated=False)

gym.register("Lift{0}-v0", {1}, max_episode_steps=8)
"""


@pytest.mark.parametrize(("where", "entry_point"), [("lift.py", "Lift"), ("lift.py", "'lift:Lift'"), ("lifts", "Lift")])
def test_an_id_that_a_local_file_registers_has_its_time_limit_and_takes_nested_keys(where, entry_point, capsys):
    tag = len(where + entry_point)
    Path(where).with_suffix(".py").write_text(REGISTERS.format(tag, entry_point))
    flags = [*support.flags(support.small("ddpg")), "--set", "env_kwargs.config.cars.count=5", "--quiet"]
    assert main(["--algo", "ddpg", "--env", f"{where}:Lift{tag}-v0", "--out", "run", "--stop-at", "9", *flags]) == 0
    assert graphrl.resume("run", quiet=True).exact and graphrl.evaluate("run", episodes=1).returns == (40,)
    assert main(["check", "--env", f"{where}:Lift{tag}-v1"]) == 2 and f"Lift{tag}-v0" in capsys.readouterr().err


def test_nested_keys_keep_their_neighbours():
    layers = [Layer("a", {"algo": "sac", "env_kwargs": {"a": {"b": 1, "c": 2}}}), Layer("b", {"env_kwargs.a.b": 3})]
    assert resolve(layers).env_kwargs == {"a": {"b": 3, "c": 2}}
    with pytest.raises(InputError, match=r"env_kwargs.a.b.x sets an entry of 3"):
        resolve([*layers, Layer("c", {"env_kwargs.a.b.x": 1})])


SCALE = """
import gymnasium as gym

class Scale(gym.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return reward * self.by
"""


def test_wrappers_come_from_yaml_flags_and_python_innermost_first_and_move_with_the_run():
    class Less(gym.RewardWrapper):
        def reward(self, reward):
            return reward - 1

    Path("configs").mkdir()
    Path("configs/scale.py").write_text(SCALE)
    Path("configs/mine.yaml").write_text(
        "wrappers:\n  - scale.py:Scale:\n      by: 10\n  - gymnasium.wrappers.ClipReward: {max_reward: 30}\n"
    )
    small, env = support.small("ddpg", total_timesteps=9), "sample_envs:Counter"
    assert graphrl.train("ddpg", env, config="configs/mine.yaml", out="yaml", **small).eval_return_mean == 90
    listed = "wrappers=[{gymnasium.wrappers:ClipReward: {max_reward: 3}}, {configs/scale.py:Scale: {by: 10}}]"
    assert main(["--algo", "ddpg", "--env", env, "--set", listed, "--out", "flags", *support.flags(small)]) == 0
    shutil.rmtree("configs")
    assert [graphrl.evaluate(shutil.move(run, f"{run}2"), episodes=1).mean for run in ("yaml", "flags")] == [90, 90]
    run = graphrl.train("ddpg", env, wrappers=[Less, (gym.wrappers.ClipReward, {"max_reward": 3})], stop_at=5, **small)
    assert graphrl.resume(run).eval_return_mean == 0 + 1 + 3 + 3


@pytest.mark.parametrize(
    ("wrappers", "text"),
    [
        (["ClipAction"], "lacks its module"),
        ([{"gymnasium.wrappers:TimeLimit": None, "max_episode_steps": 5}], "Indent"),
        (["gymnasium.wrappers:ClipActoin"], "Did you mean 'ClipAction'"),
        (["gymnasium.wrappers:TimeLimit"], "max_episode_steps.*its arguments in wrappers"),
        ([lambda env: env], "defined with def"),
        ([5], "must be a list"),
    ],
)
def test_wrong_wrappers_are_refused(wrappers, text):
    with pytest.raises(InputError, match=text):
        support.train("ddpg", wrappers=wrappers)
