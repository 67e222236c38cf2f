"""An exported policy passes ONNX's checker, and onnxruntime gives swiftq's values and actions."""

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import swiftq


class Noise(gymnasium.Env):
    """Random observations, and rewards that depend on the action."""

    def __init__(self, observation_space, action_space, masked):
        self.observation_space, self.action_space, self.masked = (
            observation_space,
            action_space,
            masked,
        )
        observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mask = self.np_random.permutation([True, True, False])
        return self.observation_space.sample(), {"action_mask": mask} if self.masked else {}

    def step(self, action):
        obs, info = self.reset()
        return (
            obs,
            3 * self.np_random.normal(np.sum(action) / 10),
            self.np_random.random() < 0.2,
            False,
            info,
        )


def box(*shape, low=-500, high=900, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


def image(*shape):
    return box(*shape, low=0, high=255, dtype=np.uint8)


def inputs(name, batch):
    if isinstance(batch, dict | tuple):
        parts = batch.items() if isinstance(batch, dict) else enumerate(batch)
        return {k: v for key, part in parts for k, v in inputs(f"{name}.{key}", part).items()}
    return {name: batch}


THREE = spaces.Discrete(3, start=-1)
FINITE = spaces.Tuple(
    (spaces.Discrete(3, start=4), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2))
)
MIXED = spaces.Dict(a=box(2, 2), b=image(30, 26, 3), c=FINITE, d=box(2, 6, 6), e=image(5))
LABELS = spaces.Dict(
    a=spaces.Discrete(1000, start=-7), b=box(2), c=spaces.MultiDiscrete([3, 400]), d=FINITE
)
ROWS = spaces.Dict(
    a=box(3, 2), b=box(9, 4, low=1e9, high=1e9 + 50, dtype=float), c=spaces.MultiBinary(3), d=box(2)
)

CASES = {
    "table": (FINITE, THREE, True, {"preset": "tabular-double"}),
    "table of one": (spaces.Discrete(5), spaces.MultiBinary(2), False, {"preset": "tabular"}),
    "default": (box(4), THREE, True, {}),
    "plain": (box(4), spaces.MultiDiscrete([2, 3], start=[5, -1]), False, {"preset": "dqn"}),
    "linear": (box(4), THREE, False, {"net_arch": []}),
    "categorical": (box(4), THREE, False, {"preset": "rainbow", "learning_starts": 50}),
    "quantile": (box(4), THREE, True, {"head": "quantile", "atoms": 8}),
    "mixed": (MIXED, THREE, True, {"frame_stack": 1}),
    "mixed and stacked": (MIXED, THREE, False, {"frame_stack": 2, "convs": ["5x3/2p1", "3x2/1"]}),
    "max pools": (MIXED, THREE, False, {"convs": ["5x3/1p1", "max3/2p1", "3x2/1", "max2/2p1"]}),
    "labels": (LABELS, THREE, False, {"frame_stack": 2}),
    "one label": (spaces.Discrete(50_000), THREE, True, {}),
    "board": (box(7, 7, 3, low=0, high=1, dtype=bool), THREE, False, {}),
    "codes": (box(7, 7, 3, low=0, high=40, dtype=np.uint8), THREE, False, {}),
    "planes of codes": (box(2, 6, 5, low=-1, high=1, dtype=int), THREE, False, {"frame_stack": 2}),
    "wide codes": (box(2, 2, dtype=int), THREE, False, {}),
    "float codes": (box(4, 5), THREE, False, {"grid_codes": "all"}),
    "rows for actions": (ROWS, THREE, True, {"frame_stack": 2}),
    "rows of quantiles": (box(3, 4), spaces.Discrete(4), False, {"head": "quantile", "atoms": 3}),
    "nature": (image(84, 84), THREE, False, {"preset": "nature-double", "learning_starts": 290}),
}


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_agrees(case, tmp_path):
    space, actions, masked, options = CASES[case]
    env = Noise(space, actions, masked)
    agent = swiftq.Agent(env, seed=0, steps=300, **options)
    agent.learn(300)
    path = tmp_path / "policy.onnx"
    agent.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)

    stack = agent.settings.get("frame_stack", 1)
    if stack > 1:
        space = gymnasium.vector.utils.batch_space(space, stack)
    space.seed(1)
    for rows in (1, 17):
        batch = concatenate(
            space, [space.sample() for _ in range(rows)], create_empty_array(space, rows)
        )
        mask = np.array([env.reset()[1]["action_mask"] for _ in range(rows)]) if masked else None
        feed = inputs("obs", batch) | ({"action_mask": mask} if masked else {})
        q_values, action = session.run(["q_values", "action"], feed)
        expected = agent.q_values(batch)
        np.testing.assert_allclose(q_values, expected, atol=1e-4 * np.abs(expected).max())
        np.testing.assert_array_equal(action, agent.predict(batch, mask=mask))


class Untidy(gymnasium.Env):
    """Five steps with a constant reward and a trap, a clock, a heavy tail and a mask inside."""

    action_space = spaces.MultiDiscrete([2, 3])

    def __init__(self, table):
        mask = spaces.Tuple((spaces.MultiBinary(2), spaces.MultiBinary(3)))
        readings = {} if table else {"readings": box(2, low=0, high=np.inf, dtype=np.float64)}
        self.observation_space = spaces.Dict(action_mask=mask, age=spaces.Discrete(6), **readings)

    def show(self):
        mask = tuple(self.np_random.permutation(row) for row in ([1, 0], [1, 1, 0]))
        clock, tail = self.np_random.normal(size=2)
        obs = {"action_mask": mask, "age": self.age, "readings": [1.7e9 + clock, np.exp(5 * tail)]}
        return {key: obs[key] for key in self.observation_space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.show(), {}

    def step(self, action):
        self.age += 1
        return self.show(), 50 + [0, 1, -1e4][action[1]], self.age == 5, False, {}


@pytest.mark.parametrize(
    "table, options",
    [(False, {}), (False, {"frame_stack": 2, "gamma": 1}), (True, {"model": "table"})],
)
def test_onnxruntime_agrees_on_untidy_numbers(table, options, tmp_path):
    env = Untidy(table)
    swiftq.Agent(env, seed=0, **options).learn(3000).save(tmp_path / "policy")
    policy = swiftq.load(tmp_path / "policy")
    policy.export_onnx(tmp_path / "policy.onnx")
    onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    operators = {node.op_type for node in onnx.load(tmp_path / "policy.onnx").graph.node}
    assert table or {"Sinh", "Concat", "Max"} <= operators

    space, stack = env.observation_space, policy.frame_stack
    frames = [env.reset()[0] if i % 5 == 0 else env.step([0, 0])[0] for i in range(20 * stack)]
    batch = concatenate(space, frames, create_empty_array(space, len(frames)))
    if stack > 1:

        def stacked(part):
            return part.reshape(20, stack, *part.shape[1:])

        batch = {
            key: tuple(map(stacked, part)) if isinstance(part, tuple) else stacked(part)
            for key, part in batch.items()
        }
    q_values, action = session.run(["q_values", "action"], inputs("obs", batch))
    np.testing.assert_allclose(q_values, policy.q_values(batch), rtol=1e-3, atol=0.01)
    np.testing.assert_array_equal(action, policy.predict(batch))


class Clock(gymnasium.Env):
    """Shows the time, and pays 100 for each of 300 steps, and 1 more for action 1."""

    observation_space, action_space = spaces.Discrete(301), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 100.0 + action, self.time == 300, False, {}


def test_values_count_the_steps_left_on_an_embedded_clock(tmp_path):
    agent = swiftq.Agent(Clock, seed=0, model="network").learn(10_000)
    times = np.array([0, 200, 290])
    values = agent.q_values(times)
    np.testing.assert_allclose(values[:, 1], 101 * (1 - 0.99 ** (300 - times)) / 0.01, rtol=0.05)
    agent.export_onnx(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    np.testing.assert_allclose(session.run(["q_values"], {"obs": times})[0], values, rtol=1e-4)
