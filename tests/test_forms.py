"""Input that has one meaning is taken, and the usual mistakes get their cure."""

from collections import OrderedDict, deque
from decimal import Decimal
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from envs import Bandit, Chain, Spoiled, exact
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper

import swiftq

ONE, THREE = spaces.Box(0, 9, (1,)), spaces.Box(0, 9, (3,))
RECORD = spaces.Dict(day=spaces.Discrete(7), stock=ONE)
PAIR = spaces.Tuple([spaces.Discrete(7), ONE])
DAY = {"day": 2, "stock": [1.5]}
TABLE = pd.DataFrame({"stock": [1.5, 3, 4], "day": [2, 0, 6]})


def untrained(space, actions=3, **options):
    options |= {"seed": 0, "model": "network"}
    return swiftq.Agent.from_spaces(space, spaces.Discrete(actions), **options)


@pytest.mark.parametrize(
    ("space", "usual", "other"),
    [
        (ONE, [2], 2),
        (ONE, [2.5], np.float32(2.5)),
        (ONE, [2.5], Decimal("2.5")),
        (THREE, [1, 2, 3], [[1], [2], [3]]),
        (THREE, [1, 0.5, 3], [True, Fraction(1, 2), Decimal(3)]),
        (THREE, [1, 2.5, 3], pd.Series({"a": True, "b": 2.5, "c": 3})),
        (THREE, [1, 2, 3], np.ma.array([1, 2, 3], mask=False)),
        (spaces.Box(0, 9, (1, 3, 1)), [[[1], [2], [3]]], [1, 2, 3]),
        (RECORD, DAY, {"stock": 1.5, "day": [2]}),
        (RECORD, DAY, TABLE.iloc[0]),
        (PAIR, (2, [1.5]), ([2], 1.5)),
        (PAIR, (2, [1.5]), pd.Series({"day": 2, "stock": 1.5})),
    ],
)
def test_one_observation_is_the_same_in_any_form(space, usual, other):
    agent = untrained(space)
    np.testing.assert_array_equal(agent.q_values(other), agent.q_values(usual), strict=True)
    assert type(agent.predict(other)) is int


@pytest.mark.parametrize(
    ("space", "usual", "other"),
    [
        (ONE, [2], 2),
        (spaces.Box(0, 9, ()), 2, [2]),
        (spaces.Discrete(4), 2, np.array([[2]])),
        (THREE, [1, 2, 3], np.float32([[[1, 2, 3]]])),
        (THREE, [1, 2, 3], pd.DataFrame([[1, 2, 3]])),
        (RECORD, DAY, TABLE[:1]),
        (PAIR, (2, [1.5]), TABLE[["day", "stock"]][:1]),
    ],
)
def test_where_no_batch_is_expected_a_leading_axis_is_spare(space, usual, other):
    def values(obs):
        agent = swiftq.Agent(Bandit(space=space, obs=obs), "replay", seed=0, learning_starts=40)
        agent.learn(50).act(obs)
        agent.observe(obs, 1, True)
        player = agent.player()
        player.predict(obs)
        return player.q_values()

    np.testing.assert_array_equal(values(other), values(usual))


def test_a_batch_stays_a_batch():
    assert untrained(ONE).q_values([[2]]).shape == (1, 3)
    assert untrained(spaces.Discrete(4)).q_values([2]).shape == (1, 3)
    assert untrained(THREE).q_values(np.ones((3, 1, 3))).shape == (3, 3)
    assert untrained(THREE).predict([[1, 2, 3]], [0, 1, 0]).tolist() == [1]
    assert untrained(ONE, frame_stack=2).q_values([1, 2]).shape == (3,)
    with pytest.raises(swiftq.InputError, match=r"shape \[3\], which must be \[1\]"):
        untrained(ONE).predict([1, 2, 3])
    agent, columns = untrained(RECORD), {"day": [2, 0, 6], "stock": [[1.5], [3], [4]]}
    np.testing.assert_array_equal(agent.q_values(TABLE), agent.q_values(columns))
    with pytest.raises(swiftq.InputError, match="must all differ"):
        agent.predict(pd.Series([1, 2, 3], ["day", "stock", "day"]))


@pytest.mark.parametrize(
    "form", [Decimal, Fraction, lambda x: [x], lambda x: np.array([[x]]), lambda x: pd.Series([x])]
)
def test_a_reward_or_a_flag_is_any_one_number(form):
    env = Bandit(spaces.Discrete(1), lambda _: form(3), ends=form(1))
    agent = swiftq.Agent(env, **exact()).learn(5)
    assert (agent.q_values(0)[0], agent.progress["episodes"]) == (3, 5)
    agent.act(0)
    agent.observe(0, form(7), form(1), form(0))
    assert agent.q_values(0)[0] == 7


def test_a_vector_environment_may_give_columns():
    class Columns(VectorWrapper):
        def step(self, actions):
            *arrays, info = self.env.step(actions)
            return *(array[:, None] for array in arrays), info

    agent = swiftq.Agent(Columns(SyncVectorEnv([Chain] * 2)), **exact()).learn(20)
    assert agent.q_values([0, 1]).ravel().tolist() == [1.5, 1]


def test_a_mask_may_have_spare_axes():
    assert untrained(ONE).predict(1, [[0], [0], [1]]) == 2
    agent = swiftq.Agent.from_spaces(ONE, spaces.MultiDiscrete([2, 3]))
    assert agent.predict(1, [[0, 1, 0, 0, 1]]).tolist() == [1, 2]


HOLED = np.ma.array(np.float32([1, 1, 1]), mask=[0, 1, 0])


@pytest.mark.parametrize(
    "use",
    [
        lambda agent: agent.predict(HOLED),
        lambda agent: agent.q_values(np.ma.stack([HOLED] * 400)),
        lambda agent: agent.predict([HOLED.data, HOLED]),
        lambda agent: agent.predict(deque([HOLED])),
        lambda agent: agent.predict([1, 2, 3], HOLED),
        lambda agent: agent.predict([[1, 2, 3]] * 2, np.ma.stack([HOLED] * 2)),
        lambda agent: agent.player().predict(HOLED),
        lambda agent: agent.observe([1, 2, 3], HOLED[1], False),
        lambda agent: agent.observe([1, 2, 3], 1, HOLED[1:2]),
        lambda _: untrained(spaces.Dict(a=THREE)).act({"a": HOLED}),
        lambda _: swiftq.Agent(Bandit(space=THREE, obs=HOLED)).learn(10),
    ],
)
def test_a_masked_array_is_never_read_as_if_it_were_whole(use):
    with pytest.raises(ValueError, match=r"masked array with hidden entries.*filled"):
        use(untrained(THREE))


def sorter(*keys):
    """Pays for the action that `a` shows. Its space has its keys in the order given."""
    inner = {"x": spaces.Box(0, 1, (2,), bool), "y": spaces.Box(0, 1, (1,), bool)}
    nested = spaces.Dict(OrderedDict(sorted(inner.items(), reverse=keys[0] != "a")))
    parts = {"a": spaces.Discrete(2), "b": spaces.Discrete(2), "c": nested}
    obs = {"a": 1, "b": 0, "c": {"x": [1, 0], "y": [0]}}
    space = spaces.Dict(OrderedDict((key, parts[key]) for key in keys))
    return Bandit(pay=lambda action: 2.0 * action - 1, space=space, obs=obs)


def test_a_dict_space_may_order_its_keys_otherwise_than_a_saved_one(tmp_path):
    first, other = sorter(*"abc"), sorter(*"cba")
    agent = swiftq.Agent(first, eval_env=other, **exact()).learn(50)
    assert agent.evaluate(3).mean == agent.policy.evaluate(3, env=other).mean == 1
    agent.checkpoint(tmp_path)
    other.pay = lambda action: 5.0
    assert swiftq.resume(tmp_path, other).learn(200).q_values(other.obs).max() == 5
    with pytest.raises(swiftq.InputError, match="policy is for observations"):
        agent.evaluate(env=sorter(*"ca"))


@pytest.mark.parametrize(
    ("name", "method", "cure"),
    [
        ("reset", lambda self: (0, {}), r"def reset\(self, \*, seed=None, options=None\)"),
        ("reset", lambda self, seed: (0, {}), "seed=None"),
        ("reset", lambda self, seed=None, **_: gym.Env.reset(self, seed), r"reset\(seed=seed\)"),
        ("reset", lambda self, **_: (0, 1), r"return obs, \{\}"),
        ("step", lambda self: None, r"def step\(self, action\)"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_a_wrong_signature_is_shown_the_right_one(name, method, cure, wrap):
    method.__qualname__ = f"Mine.{name}"
    env = wrap(type("Mine", (Bandit,), {name: method})())
    with pytest.raises(ValueError, match=cure):
        swiftq.Agent(env).learn(10)


def test_a_wrong_call_inside_the_environment_is_left_as_it_is():
    class Simulator:
        def step(self):
            pass

    with pytest.raises(TypeError, match=r"Simulator\.step\(\) takes 1"):
        swiftq.Agent(Spoiled(Simulator().step)).learn(10)


@pytest.mark.parametrize(
    ("obs", "cure"),
    [
        (np.zeros(240), r"`Box\(low, high, \(240,\)\)`, or `MultiBinary\(240\)`"),
        ((3, 4), "`MultiDiscrete` for 2 labels"),
        (0.5, "a `Box` of floats"),
        ("left", "number the labels"),
        ({"x": 1}, "a `Dict`"),
        ((0, {}), r"obs, info = env\.reset\(\)"),
    ],
)
def test_a_space_that_is_not_the_observations_is_told_what_would_be(obs, cure):
    with pytest.raises(swiftq.EnvOutputError, match=cure):
        swiftq.Agent(Bandit(space=spaces.Discrete(240), obs=obs)).learn(10)


@pytest.mark.parametrize("space", [THREE, RECORD, PAIR, spaces.Discrete(3)])
def test_all_that_reset_or_step_returned_is_not_an_observation(space):
    agent, env = untrained(space), Bandit(space=space, obs=space.sample())
    for use in (agent.predict, agent.q_values, agent.act, agent.player().predict):
        with pytest.raises(swiftq.InputError, match=r"obs, info = env\.reset\(\)"):
            use(env.reset())
        with pytest.raises(swiftq.InputError, match=r"truncated, info = env\.step"):
            use(env.step(0))
    with pytest.raises(swiftq.InputError, match="if that is `info`"):
        agent.predict(*env.reset())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("LunarLander-v2", "LunarLander-v3"),
        ("mountaincar-v0", "MountainCar-v0"),
        ("Pong", "ALE/Pong-v5"),
        ("gridwrld", "gridworld"),
        ("Snake-v0", None),
        ("MyMaze-v0", None),
        ("Trading-v1", None),
    ],
)
def test_an_id_is_suggested_only_when_it_is_close(typed, meant):
    with pytest.raises(swiftq.InputError, match=f"nearest is `{meant}`" if meant else "id. Write"):
        swiftq.Agent(typed)
