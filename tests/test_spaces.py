"""Every kind of space, and masks over actions."""

import gymnasium as gym
import numpy as np
import pytest
from envs import Bandit, Fork, ForkWithMethod, exact
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import swiftq

SPACES = {
    "scalar": spaces.Box(-1, 1, ()),
    "float64 matrix": spaces.Box(-1, 1, (2, 3), np.float64),
    "float16": spaces.Box(-1, 1, (3,), np.float16),
    "int16": spaces.Box(-300, 300, (3,), np.int16),
    "uint64": spaces.Box(0, 9, (3,), np.uint64),
    "bytes": spaces.Box(0, 255, (3,), np.uint8),
    "bools": spaces.Box(0, 1, (6,), bool),
    "board": spaces.Box(0, 1, (4, 4, 8), np.int8),
    "image": spaces.Box(0, 255, (24, 24, 3), np.uint8),
    "discrete": spaces.Discrete(5, start=-2),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 0], [-1, 7]]),
    "multi-binary": spaces.MultiBinary((2, 3)),
    "tuple": spaces.Tuple([spaces.Discrete(9), spaces.Discrete(4)]),
    "nested": spaces.Dict(
        stock=spaces.Box(0, 500, (2,)),
        parts=spaces.Tuple([spaces.Box(0, 255, (2,), np.uint8), spaces.Dict(x=spaces.Discrete(3))]),
        flags=spaces.Box(0, 1, (2,), bool),
    ),
}


class Recognise(gym.Env):
    """Shows one of some observations, and pays for naming which."""

    def __init__(self, space, seen):
        self.observation_space, self.action_space = space, spaces.Discrete(len(seen))
        self.seen = seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = self.np_random.integers(len(self.seen))
        return self.seen[self.which], {}

    def step(self, action):
        return self.seen[0], float(action == self.which), True, False, {}


def distinct_samples(space):
    space.seed(0)
    samples = {
        spaces.flatten(space, obs).tobytes(): obs for obs in (space.sample() for _ in range(9))
    }
    return list(samples.values())[:3]


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_each_space_is_learned_alone_and_in_batches(space):
    seen = distinct_samples(space)
    stack = {"frame_stack": 1} if space is SPACES["image"] else {}
    agent = swiftq.Agent(Recognise(space, seen), seed=0, steps=2500, **stack).learn(2500)
    assert [agent.predict(obs) for obs in seen] == [0, 1, 2]
    assert type(agent.predict(seen[0])) is int
    batch = concatenate(space, seen, create_empty_array(space, 3))
    alone = np.stack([agent.q_values(obs) for obs in seen])
    for given in (batch, seen):
        assert agent.predict(given).tolist() == [0, 1, 2]
        np.testing.assert_allclose(agent.q_values(given), alone, atol=1e-4)
    assert agent.predict(seen[1:2]).tolist() == [1]


def test_any_memory_layout_and_float_type_gives_the_same_values():
    agent = swiftq.Agent.from_spaces(spaces.Box(-9, 9, (2, 3)), spaces.Discrete(2), seed=0)
    batch = np.random.default_rng(0).integers(-9, 9, (300, 2, 3)).astype(np.float32)
    unaligned = np.frombuffer(b"\0" + batch.tobytes(), np.float32, offset=1).reshape(batch.shape)
    strided = np.repeat(batch, 2, axis=2)[..., ::2]
    variants = [np.asfortranarray(batch), unaligned, strided, batch.tolist()]
    for given in variants + [batch.astype(kind) for kind in (">f4", "f8", "f2", "i1", ">i8")]:
        np.testing.assert_array_equal(agent.q_values(given), agent.q_values(batch))
        np.testing.assert_array_equal(agent.q_values(given[7]), agent.q_values(batch[7]))
    assert agent.predict(batch[:0]).shape == (0,)


def test_rows_that_could_be_observations_or_parts_are_refused():
    agent = swiftq.Agent.from_spaces(SPACES["tuple"], spaces.Discrete(2))
    with pytest.raises(swiftq.InputError, match="observations or their parts"):
        agent.predict([[1, 2], [3, 0]])


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Discrete(3, start=-1), -1),
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), [6, 0]),
        (spaces.MultiDiscrete([[2, 2], [1, 3]], dtype=np.int32), [[1, 0], [0, 2]]),
        (spaces.MultiBinary(3), [1, 1, 0]),
    ],
)
def test_actions_are_in_the_environments_own_space(space, best, tmp_path):
    env = Bandit(space, lambda action: float(np.array_equal(action, best)))
    agent = swiftq.Agent(env, **exact()).learn(2000)
    agent.save(tmp_path / "policy")
    for policy in (agent, swiftq.load(tmp_path / "policy"), agent.player()):
        np.testing.assert_array_equal(policy.predict(0), best)
    np.testing.assert_array_equal(agent.predict([0, 0]), [best, best])


@pytest.mark.parametrize("make", [Fork, ForkWithMethod])
def test_masks_are_found_through_wrappers_and_obeyed_in_targets(make):
    agent = swiftq.Agent(gym.Wrapper(gym.Wrapper(make())), **exact()).learn(2000)
    np.testing.assert_allclose(agent.q_values([0, 1]).max(1), [14 / 3, 16 / 3], rtol=1e-5)
    assert agent.evaluate(2).returns == [7, 7]
    assert agent.predict(1, mask=[0, 1, 0]) == 1
    assert agent.predict([0, 1], Fork.MASKS).tolist() == [1, 2]
    for mask, reason in [(None, "no action mask"), ([0, 0, 0], "no legal"), ([1, 1], "2 entries")]:
        with pytest.raises(swiftq.InputError, match=reason):
            agent.predict(0, mask)
    with pytest.raises(swiftq.InputError, match="holds 2"):
        agent.predict(0, [0, 1, 2])


@pytest.mark.parametrize(
    "mask",
    [([1, 0], np.array([1, 1, 0], np.int8)), [1, 0, 1, 1, 0], [1, 1, 0, 0, 0, 0]],
    ids=["a tuple", "end to end", "combinations"],
)
def test_a_multiple_space_takes_three_forms_of_mask(mask):
    tried = set()
    env = Bandit(spaces.MultiDiscrete([2, 3]), lambda a: tried.add(tuple(a)) or float(a.sum()))
    env.action_masks = lambda: mask
    agent = swiftq.Agent(env, **exact()).learn(300)
    assert tried == {(0, 0), (0, 1)}
    assert agent.predict([0, 0], [mask, mask]).tolist() == [[0, 1], [0, 1]]


def test_a_mask_with_two_readings_is_refused():
    agent = swiftq.Agent.from_spaces(spaces.Discrete(1), spaces.MultiBinary(2))
    with pytest.raises(swiftq.InputError, match="one mask for each dimension"):
        agent.act(0, [1, 0, 0, 1])
    assert agent.act(0, ([1, 0], [0, 1])).tolist() == [0, 1]


def nested(depth):
    return spaces.Tuple([nested(depth - 1)]) if depth else spaces.Discrete(2)


@pytest.mark.parametrize(
    ("observations", "actions", "reason"),
    [
        (spaces.Discrete(2), spaces.Box(-1, 1), "DiscretizeAction"),
        (spaces.Discrete(2), spaces.MultiBinary(40), "more than 65536 combinations"),
        (spaces.Graph(spaces.Box(0, 1), None), spaces.Discrete(2), "nodes as a Sequence"),
        (spaces.OneOf([spaces.Discrete(2)]), spaces.Discrete(2), "choice as a Discrete"),
        (spaces.Sequence(spaces.Sequence(spaces.Discrete(2))), spaces.Discrete(2), "hold another"),
        (spaces.Dict({1: spaces.Discrete(2)}), spaces.Discrete(2), "strings"),
        (spaces.Dict(), spaces.Discrete(2), "from 1 to"),
        (spaces.Box(0, 1, (0,)), spaces.Discrete(2), "from 1 to"),
        (spaces.MultiBinary((10**6, 10**6)), spaces.Discrete(2), "from 1 to"),
        (spaces.Discrete(2**40), spaces.Discrete(2), "none beyond"),
        (nested(17), spaces.Discrete(2), "nested more than 16"),
        (spaces.Box(0, 255, (10, 10, 10), np.uint8), spaces.Discrete(2), "image_layout"),
    ],
)
def test_unusable_spaces_are_refused(observations, actions, reason):
    with pytest.raises(swiftq.InputError, match=reason):
        swiftq.Agent(Bandit(actions, space=observations))


def test_a_small_board_of_planes_is_not_taken_for_a_photo():
    settings = swiftq.Agent.from_spaces(SPACES["board"], spaces.Discrete(2)).settings
    assert "convs" not in settings
    assert settings["frame_stack"] == 1


def test_a_player_keeps_the_stack_that_a_policy_takes():
    space = SPACES["nested"]
    agent = swiftq.Agent.from_spaces(space, spaces.Discrete(2), seed=0, frame_stack=3)
    first, second, _ = distinct_samples(space)
    player = agent.player()
    for frame in (second, first):
        player.reset()
        player.predict(frame)
    player.predict(second)
    stack = concatenate(space, [first, first, second], create_empty_array(space, 3))
    np.testing.assert_array_equal(player.q_values(), agent.q_values(stack))
    with pytest.raises(swiftq.InputError, match="stacks of 3 frames"):
        agent.predict(first)
