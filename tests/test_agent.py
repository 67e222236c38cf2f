"""The agent from Python: learning, callbacks, threads, checkpoints and copies."""

import ast
import copy
import inspect
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from envs import Bandit, Chain, Fork, cartpole_values, exact
from gymnasium import spaces

import swiftq

BET = [(0, 0, 0, 1.0, 1.0, True), (0, 1, 0, 2.2, 0.5), swiftq.Transition(0, 1, 0, 0, 0.5, True)]


def test_the_default_learns_cartpole():
    assert swiftq.Agent("CartPole-v1", seed=0).learn(50_000).evaluate(10).mean > 300


class Stock(gym.Env):
    """Ordering pays thousands, but only where the stock, in the hundreds, is low."""

    observation_space, action_space = spaces.Dict(stock=spaces.Box(0, 1000)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.np_random.uniform(500, 900)
        return {"stock": [self.stock]}, {}

    def step(self, action):
        return {"stock": [self.stock]}, action * 20 * (700 - self.stock), True, False, {}


def test_raw_units_are_learned_and_survive_a_reload(tmp_path):
    agent = swiftq.Agent(Stock(), seed=0).learn(10_000)
    agent.save(tmp_path / "policy")
    policy, stocks = swiftq.load(tmp_path / "policy"), {"stock": [[550], [850]]}
    np.testing.assert_allclose(policy.q_values(stocks), [[0, 3000], [0, -3000]], atol=300)
    np.testing.assert_array_equal(policy.q_values(stocks), agent.q_values(stocks))


def test_an_mdp_is_solved_exactly_and_learned():
    bet = swiftq.MDP(1, 2, BET, gamma=0.9)
    solution = pickle.loads(pickle.dumps(bet)).solve()
    np.testing.assert_allclose(solution.q, [[1, 2]])
    assert (solution.policy.tolist(), solution.start_value) == ([1], pytest.approx(2))
    assert bet.evaluate([0]).values.tolist() == [1]
    agent = swiftq.Agent(bet, seed=0).learn(100_000)
    np.testing.assert_allclose(agent.q_values(0), solution.q[0], atol=0.15)
    assert np.isnan(swiftq.MDP(1, 2, BET[:1], 0.9).solve().q[0, 1])


@pytest.mark.parametrize(
    ("transitions", "reason"),
    [
        ([(0, 0, 0)], "transition 0: .* is not"),
        ([(0, -1, 0, 1)], "transition 0: `action`"),
        ([(0, 0, 5, 1)], "no state 5"),
        (BET[:2], "sum to 0.5"),
    ],
)
def test_a_bad_mdp_is_refused(transitions, reason):
    with pytest.raises(swiftq.InputError, match=reason):
        swiftq.MDP(1, 2, transitions, 0.9)


def test_a_map_is_named_by_its_path(tmp_path):
    (path := tmp_path / "maze.txt").write_text("S..G\n")
    agent = swiftq.Agent(path, "tabular", seed=0).learn(2000)
    path.unlink()
    assert copy.deepcopy(agent).evaluate(1).lengths == agent.policy.evaluate(1).lengths == [3]


def test_a_callback_can_use_and_stop_the_agent_without_changing_the_run(tmp_path):
    seen = []

    def callback(agent):
        seen.append(agent.progress)
        agent.predict(np.zeros(4))
        agent.evaluate(1)
        agent.checkpoint(tmp_path)
        return np.less(agent.steps, 1500)

    watched, plain = (
        swiftq.Agent("CartPole-v1", seed=0, steps=2000, log_interval=500) for _ in "ab"
    )
    assert watched.learn(2000, callback).steps == 1500
    assert seen == watched.metrics
    assert [row["steps"] for row in seen] == [500, 1000, 1500]
    assert watched.learn(500, lambda agent: None).steps == plain.learn(2000).steps
    np.testing.assert_array_equal(cartpole_values(watched), cartpole_values(plain))
    with pytest.raises(ZeroDivisionError):
        plain.learn(1000, lambda agent: 1 / 0)


def test_using_the_agent_from_its_own_environment_is_explained():
    agent = swiftq.Agent(Bandit(pay=lambda _: agent.predict(0)))
    with pytest.raises(RuntimeError, match=r"agent\.policy"):
        agent.learn(10)
    assert agent.steps == 0


def test_lanes_do_not_change_the_count_of_updates():
    agents = [swiftq.Agent("CartPole-v1", "dqn", n_envs=lanes).learn(3200) for lanes in (1, 8)]
    assert [agent.updates for agent in agents] == [775, 775]


def test_act_and_observe_reach_the_exact_values():
    env = Fork()
    agent = swiftq.Agent.from_spaces(env.observation_space, env.action_space, **exact())
    with pytest.raises(swiftq.InputError, match="call `act` first"):
        agent.observe(0, 1.0, False)
    obs, info = env.reset()
    for _ in range(2000):
        obs, reward, terminated, truncated, info = env.step(agent.act(obs, info["action_mask"]))
        agent.observe(obs, reward, terminated, truncated, info)
        if truncated:
            obs, info = env.reset()
    np.testing.assert_allclose(agent.q_values([0, 1]).max(1), [14 / 3, 16 / 3], rtol=1e-5)
    with pytest.raises(swiftq.InputError, match="no environment"):
        agent.learn(10)


@pytest.mark.filterwarnings("error")
def test_a_finding_is_a_warning_once():
    agent = swiftq.Agent(Bandit(pay=lambda _: 0))
    with pytest.warns(swiftq.FindingWarning, match="No reward was ever seen") as caught:
        agent.learn(2000)
    assert caught[0].filename == __file__
    assert agent.learn(100).findings == [str(caught[0].message)]


def test_progress_is_shown_when_asked_for_and_in_notebooks(capsys, monkeypatch):
    swiftq.Agent("grid3x3").learn(500)
    assert capsys.readouterr().err == ""
    swiftq.Agent("grid3x3").learn(500, progress=True)
    assert "500 of 500 steps" in capsys.readouterr().err
    shown, fake = [], types.SimpleNamespace
    handle = fake(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    monkeypatch.setitem(sys.modules, "IPython", fake(get_ipython=lambda: fake(kernel=True)))
    monkeypatch.setitem(sys.modules, "IPython.display", fake(display=lambda *_, **__: handle))
    swiftq.Agent("grid3x3").learn(500)
    assert '<progress value="1.000"' in shown[-1]


@pytest.mark.parametrize("env", ["cartpole", "CartPole-v1"])
@pytest.mark.parametrize("method", ["learn", "evaluate"])
def test_other_threads_run_and_ctrl_c_stops_the_work(env, method):
    agent = swiftq.Agent(env, seed=0, steps=10**5, net_arch=[512, 512])
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(agent, method)(10**7)
    steps = agent.steps
    assert steps < 10**7
    assert agent.learn(10).steps == steps + 10


def test_another_thread_can_use_an_agent_that_is_learning():
    agent, done = swiftq.Agent("CartPole-v1", seed=0, steps=10**5), threading.Event()
    learner = threading.Thread(target=agent.learn, args=(10**9, lambda _: not done.is_set()))
    learner.start()
    while agent.steps < 3000:
        assert agent.predict(np.zeros(4)) in (0, 1)
        time.sleep(0.001)
    done.set()
    learner.join()


def test_a_resumed_agent_keeps_its_schedule_and_replay(tmp_path):
    options = {"exploration_steps": 1000, "exploration_final_eps": 0.1, "steps": 2000}
    agent = swiftq.Agent("CartPole-v1", "dqn", seed=0, **options).learn(500)
    agent.checkpoint(tmp_path)
    with pytest.warns(swiftq.FindingWarning, match="closed as truncated"):
        resumed = swiftq.resume(tmp_path)
    assert resumed.progress["epsilon"] == pytest.approx(0.55)
    assert resumed.metrics == agent.metrics
    np.testing.assert_array_equal(cartpole_values(resumed), cartpole_values(agent))
    assert resumed.learn(4).updates == agent.updates + 1
    with pytest.raises(swiftq.InputError, match="checkpoint is for observations"):
        swiftq.resume(tmp_path, Chain())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copies_go_on_exactly(clone):
    agent = swiftq.Agent("cartpole", seed=0, steps=2000).learn(1000)
    twin, frozen = clone(agent), clone(agent.policy)
    np.testing.assert_array_equal(cartpole_values(frozen), cartpole_values(agent))
    np.testing.assert_array_equal(
        cartpole_values(twin.learn(999)), cartpole_values(agent.learn(999))
    )
    assert (cartpole_values(frozen) != cartpole_values(agent)).all()
    for env in (Chain(), lambda: Chain(), "FrozenLake-v1", swiftq.MDP(1, 2, BET, 0.9)):
        assert clone(swiftq.Agent(env).learn(10)).learn(10).steps == 20


def test_an_agent_is_copied_without_an_environment_that_cannot_be():
    env = Chain()
    env.lock = threading.Lock()
    with pytest.warns(UserWarning, match="its copy has none"):
        assert copy.deepcopy(swiftq.Agent(env).learn(10)).steps == 10


def learn_more(agent):
    return agent.learn(500)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_agents_travel_between_processes(method):
    agent = swiftq.Agent("cartpole", seed=0, steps=1000, net_arch=[256, 256], threads=2).learn(500)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        there = pool.submit(learn_more, agent).result(timeout=120)
    np.testing.assert_array_equal(cartpole_values(there), cartpole_values(learn_more(agent)))


def test_a_saved_policy_runs_without_gymnasium(tmp_path):
    swiftq.Agent("CartPole-v1").save(tmp_path / "p")
    code = (
        "import sys, swiftq; swiftq.load('p').predict([0] * 4); print('gymnasium' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"
    )


def test_the_stubs_list_what_the_extension_has():
    stubs = ast.parse(Path(swiftq.__file__).with_name("_swiftq.pyi").read_text())
    for name in ("Agent", "Policy", "Player", "MDP"):
        (stub,) = (node for node in stubs.body if getattr(node, "name", None) == name)
        typed = {node.name: node for node in stub.body if isinstance(node, ast.FunctionDef)}
        real = {key: value for key, value in vars(getattr(swiftq, name)).items() if key[0] != "_"}
        assert set(real) == set(typed) - {"__new__"}
        for key in filter(lambda key: callable(real[key]), real):
            arguments = [node.arg for node in ast.walk(typed[key]) if isinstance(node, ast.arg)]
            assert list(inspect.signature(real[key]).parameters) == arguments
