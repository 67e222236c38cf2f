"""Atari games on the real emulator."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from PIL import Image

import swiftq
from swiftq import _atari

# A network so small that the emulator is all the cost.
TINY = {"convs": ["2x8/8"], "net_arch": [4], "seed": 0, "n_envs": 1, "buffer_size": 2000}


@pytest.fixture
def calls(monkeypatch):
    """The seeds and actions that reach the emulator."""
    made, real_reset, real_send = [], AtariVectorEnv.reset, AtariVectorEnv.send

    def reset(self, **options):
        made.append(options["seed"])
        return real_reset(self, **options)

    def send(self, actions):
        made.append(actions.copy())
        real_send(self, actions)

    monkeypatch.setattr(AtariVectorEnv, "reset", reset)
    monkeypatch.setattr(AtariVectorEnv, "send", send)
    return made


def replay(game, calls, **options):
    """The same game in an emulator that stacks its own frames and ends at game over."""
    seed, *actions = calls
    # Its count of no-ops stays below the limit.
    options |= {"noop_max": 31, "reward_clipping": False, "use_fire_reset": False}
    env = AtariVectorEnv(game, 1, **options)
    obs, info = env.reset(seed=seed)
    for action in actions:
        before, (obs, reward, terminated, _, info) = obs, env.step(action)
        yield before[0], action[0], reward[0], info["lives"][0], terminated[0]


def test_the_policy_acts_on_the_emulators_own_frames(calls):
    agent = swiftq.Agent("ALE/MsPacman-v5", seed=2, init="lecun", dueling=False)
    scores = agent.evaluate(1, epsilon=0, max_steps=150)
    steps = list(replay("ms_pacman", calls, repeat_action_probability=0.25))
    # The emulator pads a first stack with black, where swiftq repeats the first frame.
    stacks, actions = (np.array([step[field] for step in steps[3:]]) for field in (0, 1))
    assert len(set(actions)) > 1
    assert agent.predict(stacks).tolist() == actions.tolist()
    assert scores.returns == [sum(step[2] for step in steps)]


def test_a_frame_is_the_shrunken_maximum_of_the_last_two_screens():
    game = _atari.Game("ALE/MsPacman-v5", gym.spec("ALE/MsPacman-v5"))
    ours = game.open("train", 1, None, (0.0, 0)).env
    raw = gym.make(game.name, frameskip=1, repeat_action_probability=0, obs_type="grayscale")
    ours.reset(seed=0), raw.reset(seed=0)
    for step in range(150):
        action = step // 9 % 9
        ours.send(np.array([action]))
        screen = np.maximum(*[raw.step(action)[0] for _ in range(4)][2:])
        areas = screen.repeat(2, 0).repeat(21, 1).reshape(84, 5, 84, 40).mean((1, 3))
        np.testing.assert_allclose(ours.recv()[0][0], areas, atol=0.51)


def test_three_lives_are_one_episode_with_its_true_score(calls):
    agent = swiftq.Agent("ALE/MsPacman-v5", "nature", **TINY, learning_starts=1500, log_interval=1)
    agent.learn(2000, lambda agent: agent.progress["episodes"] == 0)
    _, _, rewards, lives, over = zip(*replay("ms_pacman", calls), strict=True)
    assert (set(lives), over.index(True) + 1) == ({3, 2, 1, 0}, agent.steps)
    last, first_life = agent.progress, rewards[: lives.index(2) + 1]
    assert (last["episodes"], last["episode_return"]) == (1, sum(rewards))
    # What is learned from is clipped, and ends with the first life.
    clipped = sum(0.99**step * min(reward, 1) for step, reward in enumerate(first_life))
    assert sum(rewards) > sum(first_life) >= 10
    assert last["discounted_return"] == pytest.approx(clipped, rel=1e-4)


def test_a_brief_real_training_repeats_and_resumes(tmp_path):
    options = {"seed": 0, "steps": 160, "learning_starts": 100, "buffer_size": 1000, "n_envs": 2}
    first, second = (swiftq.Agent("ALE/Pong-v5", "nature-double", **options) for _ in "ab")
    stack = np.random.default_rng(0).integers(0, 256, (4, 84, 84), np.uint8)
    untrained = first.q_values(stack)
    np.testing.assert_array_equal(
        first.learn(160).q_values(stack), second.learn(160).q_values(stack)
    )
    assert (first.q_values(stack) != untrained).any()
    assert first.updates == 15
    assert first.policy.protocol["atari"] == {"sticky_actions": 0, "noop_max": 30}
    first.checkpoint(tmp_path)
    assert swiftq.resume(tmp_path).learn(8).updates == 17


def test_a_time_limit_counts_steps():
    agent = swiftq.Agent("ALE/Pong-v5", **TINY, max_episode_steps=20).learn(60)
    assert (agent.progress["episodes"], agent.progress["recent_length"]) == (3, 20)


def test_learning_goes_on_after_an_interrupted_step(monkeypatch):
    def interrupted(self):
        raise KeyboardInterrupt

    agent = swiftq.Agent("ALE/Pong-v5", **TINY)
    with monkeypatch.context() as patch:
        patch.setattr(_atari.Emulator, "recv", interrupted)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(10)
    assert agent.learn(10).steps == 10


@pytest.mark.parametrize(
    ("name", "options", "sticky"),
    [
        ("ALE/Pong-v5", {}, 0.25),
        ("ALE/Pong-v5", {"preset": "nature"}, 0),
        ("ALE/Pong-v5", {"preset": "nature", "sticky_actions": 0.1}, 0.1),
        ("PongNoFrameskip-v4", {}, 0),
    ],
)
def test_sticky_actions_come_from_the_option_the_preset_or_the_id(name, options, sticky):
    assert swiftq.Agent(name, buffer_size=1000, **options).settings["sticky_actions"] == sticky


def test_an_id_with_a_random_frame_skip_is_refused():
    with pytest.raises(swiftq.InputError, match="use `ALE/Pong-v5`"):
        swiftq.Agent("Pong-v4")


def test_a_suggested_id_is_never_one_that_is_refused():
    for typed in ("pacman", "pacman-v4"):
        with pytest.raises(swiftq.InputError, match="the nearest is `ALE/Pacman-v5`"):
            swiftq.Agent(typed)


def test_an_old_emulator_is_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr("ale_py.__version__", "0.9.1")
    with pytest.raises(swiftq.InputError, match=r"0\.9\.1 is installed; run `pip install --up"):
        swiftq.Agent("ALE/Pong-v5")


def test_the_metadata_that_vector_environments_share_is_left_alone(monkeypatch):
    monkeypatch.setattr(gym.vector.VectorEnv, "metadata", {})
    swiftq.Agent("ALE/Pong-v5", **TINY).learn(5)
    assert gym.vector.VectorEnv.metadata == {}


@pytest.mark.parametrize("most", [0, 1, 3])
def test_a_game_starts_with_up_to_the_no_ops_asked_for(most):
    env = _atari.Game("ALE/Pong-v5", gym.spec("ALE/Pong-v5")).open("train", 4, None, (0, most)).env
    starts = [env.reset(seed=4 * seed)[1]["episode_frame_number"] for seed in range(6)]
    assert set(np.concatenate(starts)) == set(range(most + 1))


@pytest.mark.filterwarnings("error:This Atari")
def test_a_plain_object_gets_the_protocol_of_its_id():
    by_id = swiftq.Agent("ALE/Pong-v5", **TINY).learn(100)
    stack = np.random.default_rng(0).integers(0, 256, (4, 84, 84), np.uint8)
    for env in (gym.make("ALE/Pong-v5"), lambda: gym.make("ALE/Pong-v5", render_mode="rgb_array")):
        agent = swiftq.Agent(env, **TINY).learn(100)
        assert agent.settings == by_id.settings
        np.testing.assert_array_equal(agent.q_values(stack), by_id.q_values(stack))
    assert by_id.policy.evaluate(1, env=gym.make("ALE/Pong-v5"), max_steps=5).lengths == [5]
    assert "sticky_actions" not in swiftq.Agent(gym.make("ALE/Pong-v5", obs_type="ram")).settings


@pytest.mark.parametrize("change", [{"mode": 1}, {"frameskip": 2}, {"max_episode_steps": 9}])
def test_an_object_with_settings_of_its_own_keeps_them_and_is_told_what_to_pass(change, tmp_path):
    with pytest.warns(UserWarning, match="wrap it in `gymnasium.wrappers.AtariPreprocessing`"):
        agent = swiftq.Agent(gym.make("ALE/Pong-v5", **change), **TINY).learn(3)
    # What has learned from raw screens goes on with them, whatever object it is given.
    agent.checkpoint(tmp_path)
    assert swiftq.resume(tmp_path, gym.make("ALE/Pong-v5")).learn(3).steps == 6
    assert agent.policy.evaluate(1, env=gym.make("ALE/Pong-v5"), max_steps=5).lengths == [5]


def test_without_the_emulator_the_error_gives_the_install_command():
    code = "import sys, swiftq; sys.modules['ale_py'] = None; swiftq.Agent('ALE/Pong-v5')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[atari]"' in errors


def test_the_default_clips_rewards_only_where_values_are_not_normalised():
    changes = [{}, {"normalize_values": False}, {"head": "categorical"}]
    agents = [swiftq.Agent("ALE/Pong-v5", **TINY, **change) for change in changes]
    assert [agent.settings["clip_rewards"] for agent in agents] == [False, True, True]


def test_eval_can_change_the_sticky_actions(tmp_path):
    swiftq.Agent("ALE/MsPacman-v5", **TINY, sticky_actions=0).save(tmp_path / "policy")
    command = [sys.executable, "-m", "swiftq", "eval", "policy", "--episodes=1", "--epsilon=1"]
    plain, stuck = (
        json.loads(subprocess.check_output([*command, "--json", *flags], cwd=tmp_path))
        for flags in ([], ["--sticky-actions=1"])
    )
    assert [result["protocol"]["atari"]["sticky_actions"] for result in (plain, stuck)] == [0, 1]
    assert plain["mean"] > stuck["mean"]


def test_watch_draws_the_game_in_colour(tmp_path):
    swiftq.Agent("ALE/Pong-v5", **TINY, max_episode_steps=20).save(tmp_path / "policy")
    command = [sys.executable, "-m", "swiftq", "watch", "policy", "--gif", "pong.gif"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with Image.open(tmp_path / "pong.gif") as gif:
        gif.seek(5)
        red, green, blue = gif.convert("RGB").getpixel((gif.width // 3, gif.height // 2))
    assert red > green > blue
