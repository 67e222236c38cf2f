"""A recurrent agent, through players, vector environments, files and ONNX."""

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import swiftq


class Errand(gymnasium.Env):
    """Shows -1 or 1, and after a wait of random length asks for it as the action."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin, self.wait = self.np_random.choice([-1, 1]), self.np_random.integers(2, 7)
        return np.float32([self.coin, 0]), {}

    def step(self, action):
        self.wait -= 1
        over = self.wait == 0
        return np.float32([0, self.wait == 1]), float(over and action == self.coin), over, False, {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_lanes_keep_their_own_states_in_every_auto_reset_mode(mode):
    lanes = SyncVectorEnv([Errand] * 3, autoreset_mode=mode)
    agent = swiftq.Agent(lanes, seed=0, recurrent=True).learn(10_000)
    assert agent.evaluate(30).mean == 1


@pytest.mark.parametrize("options", [{}, {"head": "quantile", "atoms": 4, "net_arch": [24]}])
def test_a_loaded_player_and_the_onnx_model_carry_the_same_state(options, tmp_path):
    swiftq.Agent(Errand, seed=0, recurrent=True, **options).learn(1000).save(tmp_path / "policy")
    policy = swiftq.load(tmp_path / "policy")
    assert policy.recurrent
    with pytest.raises(ValueError, match=r"player\(\)"):
        policy.predict(np.zeros(2))
    policy.export_onnx(tmp_path / "policy.onnx")
    onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    players, state = [policy.player() for _ in range(3)], np.zeros((3, 64 + 3), np.float32)
    for step, obs in enumerate(np.random.default_rng(0).uniform(-1, 1, (12, 3, 2))):
        feed = {"obs": np.float32(obs), "state": state}
        q_values, actions, state = session.run(["q_values", "action", "next_state"], feed)
        for lane, player in enumerate(players):
            assert player.predict(obs[lane]) == actions[lane]
            np.testing.assert_allclose(player.q_values(), q_values[lane], atol=1e-4)
        if step == 4:
            players[0].reset()
            state[0] = 0
        players[1].took(step % 3 - 1)
        state[1, -3:] = np.eye(3)[step % 3]
    with pytest.raises(ValueError, match="not in"):
        players[1].took(2)
