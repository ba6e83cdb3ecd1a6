"""Import the RL Zoos' agents, score them, and replace the table at the end of docs/imported-agents.md.

    python benchmarks/imports.py TF1_ZOO SB3_AGENTS SB3_ZOO --env-python PYTHON

The three folders are checkouts of araffin/rl-baselines-zoo, DLR-RM/rl-trained-agents and DLR-RM/rl-baselines3-zoo.
PYTHON has gym 0.15.4 with Box2D, and PyBullet. Scores are kept under --out, so that a second call plays only what is
missing. The robot arms need gymnasium-robotics and panda-gym.
"""

import argparse
import json
import logging
import math
import multiprocessing
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs" / "imported-agents.md"
HEADER = "| Zoo | algorithm | environment | published | on the original | on gymnasium |"
STEPS, FEWEST_EPISODES, MOST_EPISODES = 6000, 6, 50
BOLD_ERRORS = 3  # A score this many standard errors from the published one is shown in bold.
GREEDY_IN_TF1 = ("dqn", "ddpg", "sac", "td3", "her")  # The TF1 Zoo samples the others' actions. The SB3 Zoo never does.
MUJOCO = ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d")
SUCCESSORS = {
    "Pendulum-v0": "Pendulum-v1",
    "PandaReach-v1": "panda_gym:PandaReach-v3",
    **{f"{name}-v2": f"{name}-v3" for name in ("LunarLander", "LunarLanderContinuous", "BipedalWalker",
        "BipedalWalkerHardcore")},
    **{f"{name}-v3": f"{name}-v4" for name in MUJOCO},
    **{f"Fetch{name}-v1": f"gymnasium_robotics:Fetch{name}-v4" for name in ("Reach", "Push", "PickAndPlace")},
}  # fmt: skip
NOT_IN_OLD_GYM = (*MUJOCO, "Fetch", "Panda", "Pendulum-v1", "BipedalWalker-v3", "BipedalWalkerHardcore-v3")


@dataclass(frozen=True)
class Agent:
    zoo: str
    algo: str
    env: str
    file: Path
    published: tuple[float, float, float, float] | None  # The mean, the deviation, the steps and the episodes.

    @property
    def name(self) -> str:
        return f"{self.zoo}-{self.algo}-{self.env}"

    def evaluations(self, python: str) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """Yield the table column, the environment and the settings of each evaluation of this agent."""
        if "Bullet" in self.env:
            yield "original", f"pybullet_envs:{self.env}", {"env_python": python}
            return
        if not self.env.startswith(NOT_IN_OLD_GYM):
            yield "original", f"gym:{self.env}", {"env_python": python}
        yield "successor", ant_v3 if self.env == "Ant-v3" else SUCCESSORS.get(self.env, self.env), {}


def ant_v3() -> Any:
    """Imitate Ant-v3, whose 84 observed contact forces were always 0 under mujoco-py 2."""
    import gymnasium as gym
    import numpy as np

    space = gym.spaces.Box(-np.inf, np.inf, (111,), np.float64)
    return gym.wrappers.TransformObservation(gym.make("Ant-v4"), lambda obs: np.append(obs, np.zeros(84)), space)


def published(table: Path) -> dict[tuple[str, str], Any]:
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.read_text().splitlines()]
    return {(r[0], r[1]): tuple(map(float, (*r[2:4], *r[-2:]))) for r in rows if len(r) > 5 and r[-1].isdigit()}


def agents(tf1: Path, sb3: Path, sb3_zoo: Path) -> list[Agent]:
    old, new = published(tf1 / "benchmark.md"), published(sb3_zoo / "benchmark.md")
    found = [("TF1", file.parent.name, file, old) for file in tf1.glob("trained_agents/*/*.[pz][ki][lp]")]
    found += [("SB3", file.parents[1].name, file, new) for file in sb3.glob("*/*/*-v?.zip")]
    listed = [
        Agent(zoo, algo, f.stem, f, table.get((algo, f.stem))) for zoo, algo, f, table in found if not f.is_symlink()
    ]
    return sorted(listed, key=lambda agent: (agent.zoo != "TF1", agent.name))


def score(job: tuple[Agent, str, Path]) -> None:
    import graphrl

    agent, python, out = job
    logging.getLogger("graphrl").setLevel(logging.ERROR)
    length = agent.published[2] / agent.published[3] if agent.published else 1000
    episodes, result = min(max(round(STEPS / length), FEWEST_EPISODES), MOST_EPISODES), {}
    for column, env, settings in agent.evaluations(python):
        with tempfile.TemporaryDirectory() as folder:
            try:
                run = graphrl.import_agent(agent.file, env, folder, **settings)
                stochastic = agent.zoo == "TF1" and agent.algo not in GREEDY_IN_TF1
                function = env if callable(env) else None  # A run cannot store a function.
                evaluation = graphrl.evaluate(run, episodes=episodes, stochastic=stochastic, env=function)
                result[column] = list(evaluation.returns)
            except (graphrl.InputError, graphrl.RunError) as error:
                result[column] = str(error).replace(str(agent.file), agent.file.name)  # type: ignore[assignment]
    (out / f"{agent.name}.json").write_text(json.dumps(result))


def cell(agent: Agent, returns: list[float] | str | None) -> str:
    """Format a score. Our standard error uses the larger deviation, because few episodes miss the rare failures."""
    if not isinstance(returns, list):
        return "refused" if returns else ""
    mean, count = sum(returns) / len(returns), len(returns)
    text = f"{mean:,.1f} ({count})"
    if not agent.published:
        return text
    theirs, spread, _, episodes = agent.published
    own = math.sqrt(sum((x - mean) ** 2 for x in returns) / (count - 1))
    error = math.sqrt(max(own, spread) ** 2 / count + spread**2 / episodes)
    return f"**{text}**" if abs(mean - theirs) > BOLD_ERRORS * error + 0.001 else text


def results_table(listed: list[Agent], out: Path) -> str:
    lines = [HEADER, "| --- " * 6 + "|"]
    for agent in listed:
        result = json.loads((out / f"{agent.name}.json").read_text())
        theirs = f"{agent.published[0]:,.1f} ± {agent.published[1]:,.1f}" if agent.published else ""
        cells = (cell(agent, result.get(column)) for column in ("original", "successor"))
        lines.append(f"| {' | '.join((agent.zoo, agent.algo, agent.env, theirs, *cells))} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs=3)
    parser.add_argument("--env-python", required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/imports"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    every = agents(*args.folders)
    jobs = [(one, args.env_python, args.out) for one in every if not (args.out / f"{one.name}.json").exists()]
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=40) as pool:
        list(pool.imap_unordered(score, jobs))
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + results_table(every, args.out))
