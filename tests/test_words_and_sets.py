"""Text and Sequence spaces, whose observations vary in length."""

import re
import zlib

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import swiftq

POINT = spaces.Box(0, 3, (1,))


class Quiz(gym.Env):
    """One choice. `ask` gives an observation and its right answer."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, ask):
        self.observation_space, self.ask = space, ask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs, self.answer = self.ask(self.np_random)
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.answer), True, False, {}


class Mission(spaces.Space):
    """A space of strings that is not Text, as MiniGrid has."""

    def __init__(self):
        super().__init__(dtype=str)

    def __eq__(self, other):
        return isinstance(other, Mission)


ORDERS = ["put the key by the door", "put the door by the key"]


def order(rng):
    answer = int(rng.integers(2))
    return ORDERS[answer], answer


@pytest.mark.parametrize("space", [spaces.Text(30), Mission()])
def test_words_and_their_order_are_read_alone_in_batches_and_from_a_file(space, tmp_path):
    swiftq.Agent(Quiz(space, order), seed=0).learn(2000).save(tmp_path / "policy")
    policy = swiftq.load(tmp_path / "policy")
    assert policy.predict("Put the DOOR by the key.") == 1
    assert policy.predict(ORDERS).tolist() == [0, 1]
    with pytest.raises(swiftq.InputError, match="must be a string"):
        policy.predict(3)


def test_onnx_takes_the_flags_that_the_manual_describes(tmp_path):
    agent = swiftq.Agent(Quiz(spaces.Text(30), order), seed=0).learn(500)
    agent.export_onnx(tmp_path / "policy.onnx")
    words, flags = re.findall(r"[^\W_]+", ORDERS[0]), np.zeros((1, 256), np.uint8)
    for part in words + [" ".join(words[i : i + 2]) for i in range(len(words) - 1)]:
        flags[0, zlib.crc32(part.encode()) % 256] = 1
    [values] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        ["q_values"], {"obs": flags}
    )
    np.testing.assert_allclose(values[0], agent.q_values(ORDERS[0]), atol=1e-4)


FORMS = {
    "tuple": (spaces.Sequence(POINT), lambda points: tuple(points)),
    "stacked": (spaces.Sequence(POINT, stack=True), lambda points: points),
    "dicts": (spaces.Sequence(spaces.Dict(x=POINT)), lambda points: [{"x": x} for x in points]),
    "stacked dict": (
        spaces.Sequence(spaces.Dict(x=POINT), stack=True),
        lambda points: {"x": points},
    ),
}


def set_quiz(form):
    space, shown = FORMS[form]

    def ask(rng):
        points = rng.uniform(0, 3, (rng.integers(6), 1)).astype(np.float32)
        return shown(points), int((points > 2.5).any())

    return Quiz(space, ask)


def test_every_form_of_a_sequence_teaches_the_same_and_exports(tmp_path):
    points, values = np.float32([[0.5], [2.9]]), []
    for form, (_, shown) in FORMS.items():
        agent = swiftq.Agent(set_quiz(form), seed=0, steps=3000).learn()
        values.append(agent.q_values(shown(points)).tolist())
        assert [agent.predict(shown(points[:count])) for count in range(3)] == [0, 0, 1]
    assert values == [values[0]] * len(FORMS)

    agent.export_onnx(tmp_path / "policy.onnx")
    rows = np.zeros((1, 64, 2), np.float32)
    rows[0, :2] = [[1, 0.5], [1, 2.9]]
    [exported] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        ["q_values"], {"obs": rows}
    )
    np.testing.assert_allclose(exported[0], values[0], atol=1e-4)


def test_a_sequence_past_the_limit_or_of_the_wrong_things_is_refused():
    agent = swiftq.Agent(set_quiz("tuple"))
    agent.predict(np.ones((64, 1)))
    for obs, reason in [(np.ones((65, 1)), "pad them"), (1.0, "tuple of"), ([[1, 2]], "shape")]:
        with pytest.raises(swiftq.InputError, match=reason):
            agent.predict(obs)


def test_vector_environments_give_both_in_batches():
    space = spaces.Dict(points=spaces.Sequence(POINT), words=spaces.Text(30))

    def ask(rng):
        words, answer = order(rng)
        return {"points": tuple(np.ones((rng.integers(3), 1), np.float32)), "words": words}, answer

    lanes = gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([lambda: Quiz(space, ask)] * 2))
    agent = swiftq.Agent(lanes, seed=0).learn(2000)
    assert agent.predict([{"points": (), "words": words} for words in ORDERS]).tolist() == [0, 1]
