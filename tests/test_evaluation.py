"""Where evaluation plays, how long it plays, and what it leaves of the training episodes."""

import contextlib
import copy
import json
import pickle
import random
import subprocess
import sys
import types
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from envs import Bandit, Chain, cartpole_values, exact
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

import swiftq


@pytest.fixture
def register():
    """Gives an environment an id for the length of a test."""
    yield lambda make, **options: gym.register("Test-v0", make, **options) or "Test-v0"
    gym.registry.pop("Test-v0", None)


class TwoDecisions(gym.Wrapper):
    """Passes on every second step."""

    def reset(self, **options):
        self.waiting = False
        return self.env.reset(**options)

    def step(self, action):
        self.waiting = not self.waiting
        return (0, 0.0, False, False, {}) if self.waiting else self.env.step(action)


def endless():
    return Bandit(pay=lambda _: 1.0, ends=False)


def test_an_episode_may_outlast_its_registered_limit(register):
    name = register(endless, max_episode_steps=50)
    scores = swiftq.Agent(TwoDecisions(gym.make(name))).evaluate(2)
    assert (scores.returns, scores.lengths, scores.capped) == ([50, 50], [100, 100], 0)
    with contextlib.closing(gym.make_vec(name, 1, "async", max_episode_steps=10_050)) as envs:
        assert swiftq.Agent(envs).evaluate(1).returns == [10_050]
    longer = wrappers.TimeLimit(endless(), 10_050)
    assert swiftq.Agent(name, eval_env=longer).evaluate(1).returns == [10_050]


def test_an_episode_that_ignores_its_limit_is_still_capped():
    env = wrappers.TimeLimit(endless(), 5)
    env.step = env.env.step
    with pytest.warns(swiftq.FindingWarning, match="after 10000 steps"):
        assert swiftq.Agent(env).evaluate(1).capped == 1


class Junction(gym.Env):
    """One simulator runs under every object of this class. Episodes last 30 steps."""

    observation_space, action_space = spaces.Discrete(31), spaces.Discrete(1)
    simulator = types.SimpleNamespace(time=0)

    def reset(self, *, seed=None, options=None):
        self.simulator.time = self.seen = 0
        return 0, {}

    def step(self, action):
        assert self.simulator.time == self.seen, "another object moved the simulator"
        self.simulator.time = self.seen = self.seen + 1
        return self.seen, 1.0, self.seen == 30, False, {}


@pytest.mark.parametrize("way", ["object", "function", "id"])
def test_evaluation_never_splices_the_episodes_of_a_shared_simulator(way, register):
    env = {"object": Junction(), "function": Junction, "id": register(Junction)}[way]
    agent = swiftq.Agent(env, **exact(gamma=1.0, eval_interval=70, log_interval=70)).learn(2000)
    assert agent.evaluate(1).returns == [30]
    assert agent.learn(100).q_values(0)[0] == agent.best[0] == 30


def test_frequent_evaluation_lets_training_finish_its_episodes():
    agent = swiftq.Agent(Chain(25), **exact(eval_interval=10, log_interval=10)).learn(90)
    assert [row["steps"] for row in agent.metrics if row["eval_return"]] == [10, 40, 70, 90]
    assert (agent.progress["episodes"], agent.q_values(24)[0]) == (2, 1)


def normalised():
    return wrappers.NormalizeObservation(gym.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("given", "eval_env"),
    [
        (lambda: "CartPole-v1", None),
        (lambda: gym.make("CartPole-v1"), "cartpole"),
        (lambda: normalised, normalised),
        (normalised, normalised()),
        (lambda: gym.make_vec("CartPole-v1", 2, "sync"), "CartPole-v1"),
        (lambda: gym.make_vec("CartPole-v1", 2), gym.make_vec("CartPole-v1", 3)),
    ],
    ids=["id", "object", "function", "stateful wrapper", "sync", "native"],
)
def test_evaluating_elsewhere_leaves_the_run_as_it_would_have_been(given, eval_env):
    before = np.random.get_state()[1].tolist(), random.getstate()
    make = partial(swiftq.Agent, steps=2000)
    scored = make(given(), seed=3, eval_env=eval_env, eval_interval=300, eval_episodes=2)
    plain, other = (make(given(), seed=seed).learn(2000) for seed in (3, 4))
    scored.learn(1000).evaluate(2)
    np.testing.assert_array_equal(cartpole_values(scored.learn(1000)), cartpole_values(plain))
    assert (cartpole_values(other) != cartpole_values(plain)).all()
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before
    assert scored.best[0] == max(row["eval_return"] or 0 for row in scored.metrics)


def test_eval_env_is_kept_by_copies_and_given_again_to_resume(tmp_path):
    short = partial(wrappers.TimeLimit, Chain(5), 3)
    agent = swiftq.Agent(Chain(5), eval_env=short, eval_interval=5).learn(10)
    agent.checkpoint(tmp_path)
    resumed = swiftq.resume(tmp_path, Chain(5), eval_env=short)
    manual = swiftq.Agent.from_spaces(spaces.Discrete(6), spaces.Discrete(1), eval_env=short)
    for each in (agent, pickle.loads(pickle.dumps(agent)), resumed, manual):
        assert each.evaluate(1).returns == [3]
    assert (agent.best[0], agent.evaluate(1, env=Chain(5)).mean) == (3, 5)


def test_an_eval_env_that_is_not_separate_or_not_alike_is_noticed():
    env = Chain(5)
    agent = swiftq.Agent(env, eval_env=env, **exact(eval_interval=7, log_interval=7)).learn(50)
    assert agent.progress["recent_length"] == 5
    with pytest.raises(swiftq.InputError, match="wraps the same object"):
        swiftq.Agent(env, eval_env=gym.Wrapper(env))
    with pytest.raises(swiftq.InputError, match=r"in `eval_env`.*Discrete\(6\).*Discrete\(3\)"):
        swiftq.Agent(env, eval_env=Chain)


class Gauge(gym.Env):
    """Shows 90 or 110 once, and pays for saying which. Without statistics both look like 0."""

    observation_space, action_space = spaces.Box(0, 200, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.high = self.np_random.integers(2)
        return np.float32([90 + 20 * self.high]), {}

    def step(self, action):
        return np.float32([0]), float(action == self.high), True, False, {}


def gauge():
    return wrappers.NormalizeObservation(Gauge())


def first_scores(evaluate):
    """Each episode is an evaluation's first, where new statistics are at their worst."""
    return {evaluate(1, seed=seed).mean for seed in range(8)}


@pytest.mark.parametrize(
    "make",
    [gauge, lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Gauge] * 2))],
    ids=["single", "vector"],
)
def test_running_statistics_go_wherever_the_policy_does(make, tmp_path):
    env = make()
    agent = swiftq.Agent(env, seed=0).learn(2000)
    statistics = copy.deepcopy(vars(env.obs_rms))
    agent.checkpoint(tmp_path)
    agent.save(tmp_path / "policy")
    for evaluate in (
        agent.evaluate,
        partial(agent.evaluate, env=make),
        partial(swiftq.load(tmp_path / "policy").evaluate, env=make()),
        swiftq.resume(tmp_path, eval_env=make).evaluate,
    ):
        assert first_scores(evaluate) == {1}
    assert vars(env.obs_rms) == statistics
    fresh = make()
    resumed = swiftq.resume(tmp_path, fresh)
    assert vars(fresh.obs_rms) == statistics
    resumed.learn(10)
    assert fresh.obs_rms.count > statistics["count"]


def test_a_wrapper_of_ones_own_keeps_what_it_has_learned():
    class Calibrating(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return float(self.steps > 50)

    assert swiftq.Agent(lambda: Calibrating(Bandit())).learn(50).evaluate(3).mean == 1


def test_the_command_keeps_the_statistics_of_an_ids_wrappers(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    (tmp_path / "dial.py").write_text(
        "import gymnasium, test_evaluation\ngymnasium.register('Dial-v0', test_evaluation.gauge)"
    )

    def run(words):
        command = [sys.executable, "-m", "swiftq", *words.split(), "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    assert run("train dial:Dial-v0 --steps 2000 --seed 0 --out run")["evaluation"]["mean"] == 1
    assert run("eval run --env dial:Dial-v0")["mean"] == 1


class Hidden(gym.Env):
    """Ends after five steps, which it counts where no attribute shows them."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(1)

    def __init__(self):
        self.moves = []

    def reset(self, *, seed=None, options=None):
        self.moves.clear()
        return 0, {}

    def step(self, action):
        self.moves.append(action)
        return len(self.moves), 1.0, len(self.moves) == 5, False, {}


USES = {
    "step": lambda env: env.step(0),
    "reset": lambda env: env.reset(),
    "evaluate": lambda env: swiftq.Agent(env).policy.evaluate(1, env=env, max_steps=1),
    "another agent": lambda env: swiftq.Agent(env, **exact()).learn(1),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize(
    "give",
    [lambda env: env, gym.Wrapper, lambda env: lambda: env, lambda e: SyncVectorEnv([lambda: e])],
    ids=["object", "wrapped", "function", "vector"],
)
def test_any_other_use_of_the_environment_restarts_the_episode(give, use):
    env = Hidden()
    agent = swiftq.Agent(give(env), **exact(log_interval=1)).learn(2)
    use(env)
    agent.learn(7, lambda agent: agent.steps != 4 or [use(env)])
    assert (agent.progress["episodes"], agent.progress["recent_length"]) == (1, 5)


@pytest.mark.parametrize("last_word", [lambda: False, lambda: 1 / 0])
def test_a_use_in_the_callback_that_ends_the_call_is_noticed(last_word):
    env = Hidden()
    agent = swiftq.Agent(env, **exact(log_interval=2))
    with contextlib.suppress(ZeroDivisionError):
        agent.learn(10, lambda _: env.step(0) and last_word())
    assert agent.learn(5).progress["recent_length"] == 5


@pytest.mark.parametrize("make", [AsyncVectorEnv, lambda fns: VectorWrapper(SyncVectorEnv(fns))])
def test_stepping_a_vector_environment_restarts_its_episodes(make):
    with contextlib.closing(make([Hidden])) as envs:
        agent = swiftq.Agent(envs, **exact()).learn(2)
        envs.step([0])
        assert agent.learn(5).progress["recent_length"] == 5


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_settings_and_copies_leave_the_episode_open(clone):
    env = Chain(5)
    agent = swiftq.Agent(env, **exact()).learn(2)
    env.difficulty = 2
    twin = clone(env)
    assert (twin.step(0)[0], twin.at, env.at) == (3, 3, 2)
    assert agent.learn(3).progress["episodes"] == 1
    del agent
    assert set(vars(env)) == set(vars(twin))
