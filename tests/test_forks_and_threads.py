"""An agent that several threads use, or that a forked process inherits."""

import contextlib
import copy
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from envs import Bandit, Chain, cartpole_values
from gymnasium.vector import AsyncVectorEnv

import swiftq

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def forked(work):
    """What `work` returns in a forked process, or the text of its error."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def report():
        try:
            theirs.send(work())
        except RuntimeError as error:
            theirs.send(str(error))

    child = context.Process(target=report)
    child.start()
    try:
        assert ours.poll(120), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


def test_concurrent_calls_of_learn_each_add_their_steps():
    agent, alone = (swiftq.Agent("cartpole", seed=0, steps=900, log_interval=100) for _ in "ab")
    in_turn = threading.Barrier(3, timeout=120)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: agent.learn(300, lambda _: [in_turn.wait()]), range(3)))
    assert agent.steps == 900
    np.testing.assert_array_equal(cartpole_values(agent), cartpole_values(alone.learn(900)))


def test_a_child_forked_in_the_middle_of_a_step_is_told_so():
    stepping, release = threading.Event(), threading.Event()
    agent = swiftq.Agent(Bandit(pay=lambda _: stepping.set() or release.wait()))
    policy, learner = agent.policy, threading.Thread(target=agent.learn, args=(10,))
    learner.start()
    try:
        stepping.wait()
        assert "forked while the agent was in use" in forked(lambda: agent.predict(0))
        assert forked(lambda: policy.predict(0)) == policy.predict(0)
    finally:
        release.set()
        learner.join()
    assert forked(lambda: agent.learn(10).steps) == 20


def test_a_child_is_told_how_to_get_new_atari_games_and_can_drop_the_old():
    agents = [swiftq.Agent("ALE/Pong-v5", convs=["2x8/8"], net_arch=[4], buffer_size=100, n_envs=2)]
    agents[0].learn(10)
    assert "`copy.deepcopy(agent)`" in forked(lambda: agents[0].learn(10))
    assert forked(lambda: copy.deepcopy(agents[0]).learn(10).steps) == 20
    assert forked(agents.clear) is None
    assert agents[0].learn(10).steps == 20


def test_a_child_leaves_the_workers_of_its_parent_alone():
    with contextlib.closing(AsyncVectorEnv([Chain])) as envs:
        agent = swiftq.Agent(envs).learn(3)
        for use in (agent.learn, agent.evaluate):
            assert "belong to its parent" in forked(lambda use=use: use(1))
        assert agent.learn(7).progress["episodes"] == 5
