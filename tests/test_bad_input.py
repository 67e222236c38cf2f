"""Bad options, files and environment output get an error that says what was wrong."""

import pickle
import traceback

import gymnasium as gym
import numpy as np
import pytest
from envs import Bandit, Spoiled, cartpole_values
from gymnasium import spaces

import swiftq

BYTES = spaces.Box(0, 255, (2,), np.uint8)
RECORD = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([BYTES, BYTES]))


def put(index, value):
    return lambda usual: (*usual[:index], value, *usual[index + 1 :])


@pytest.mark.parametrize(
    ("spoil", "space", "reason"),
    [
        (put(0, np.zeros(3)), None, r"`obs` with the shape \[3\], which must be \[2\]"),
        (put(0, np.zeros((2, 2))), None, r"shape \[2, 2\], .* as `Box\(low, high, \(2, 2\)\)`"),
        (put(0, 0.5), None, r"shape \[\]"),
        (put(0, None), None, "None as `obs`"),
        (put(0, ["1", "2"]), None, "must be numbers"),
        (put(0, [1, [2, 3]]), None, "must be numbers"),
        (put(0, np.array([1j, 0])), None, "must be numbers"),
        (put(0, [0, np.nan]), None, r"`obs\[1\]` = NaN"),
        (put(0, [1e300, 0]), None, r"`obs\[0\]` = inf"),
        (put(0, np.array([0, 300])), BYTES, r"`obs\[1\]` = 300, .* from 0 to 255"),
        (put(0, [-1, 0]), BYTES, "= -1"),
        (put(0, [0.5, 0]), BYTES, "= 0.5"),
        (put(0, np.uint8([2, 0])), spaces.Box(0, 1, (2,), bool), "from 0 to 1"),
        (put(0, 4), spaces.Discrete(4), "from 0 to 3"),
        (put(0, 10**400), spaces.Discrete(4), "must be numbers"),
        (put(0, {"a": 0}), RECORD, r"keys \['a'\] as `obs`"),
        (put(0, {"a": 0, "b": ([0, 0], [0, 0]), "c": 1}), RECORD, "'c'"),
        (put(0, {"a": 0, "b": ([0, 0],)}), RECORD, "`obs.b`, which must be a tuple of 2"),
        (put(0, {"a": 0, "b": ([0, 0], [0, 256])}), RECORD, r"`obs.b.1\[1\]` = 256"),
        (put(1, np.nan), None, "NaN reward"),
        (put(1, np.float32("inf")), None, "reward of inf"),
        (put(1, np.ones(2)), None, "`reward`, which must be one number"),
        (put(1, "1"), None, "`reward`, which must be one number"),
        (put(1, None), None, "None as `reward`"),
        (put(2, 0.5), None, "`terminated`, which must be True or False"),
        (put(3, {}), None, "`truncated`"),
        (put(4, None), None, "`info`, which must be a dict"),
        (put(4, {"action_mask": [1, 1]}), None, "the first observation had none"),
        (lambda usual: usual[:4], None, "as the old Gym did"),
        (lambda usual: None, None, "None from `step`"),
    ],
)
def test_bad_output_names_its_step_lane_and_field(spoil, space, reason):
    envs = iter([Spoiled(tuple, space), Spoiled(spoil, space)])
    agent = swiftq.Agent(lambda: next(envs), seed=0, n_envs=2)
    with pytest.raises(swiftq.EnvOutputError, match=f"^step 5, lane 1: .*{reason}"):
        agent.learn(100)
    assert agent.steps == 4
    assert agent.learn(100).steps == 104


@pytest.mark.parametrize(
    "spoil",
    [
        put(0, np.array([[0.5, 9], [0.25, 9]])[:, 0]),
        put(0, (0, True)),
        put(1, np.array(1, np.int8)),
        put(1, np.float32(1)),
        put(2, np.False_),
        put(3, 0),
        list,
    ],
)
def test_other_forms_of_good_output_are_taken(spoil):
    agent = swiftq.Agent(Spoiled(spoil), seed=0).learn(20)
    assert agent.progress["recent_return"] == 10


def test_an_old_style_reset_is_explained():
    env = Bandit()
    env.reset = lambda seed=None: 0
    with pytest.raises(swiftq.EnvOutputError, match=r"step 0, lane 0.*must return `obs, info`"):
        swiftq.Agent(env).learn(10)
    with pytest.raises(swiftq.EnvOutputError, match="evaluation step 3, lane 0"):
        swiftq.Agent(Spoiled(put(0, None))).evaluate(1)


def test_the_users_exception_arrives_with_its_traceback():
    error = ZeroDivisionError("mine")

    def my_own_code(_):
        raise error

    agent = swiftq.Agent(Spoiled(my_own_code), seed=0)
    with pytest.raises(ZeroDivisionError) as caught:
        agent.learn(100)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "my_own_code"
    assert agent.learn(10).steps == 12


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gamma": 1.5}, "from 0 to 1"),
        ({"gamma": float("nan")}, "from 0 to 1"),
        ({"gamma": object()}, "must be a number"),
        ({"batch_size": 0}, "from 1 to"),
        ({"batch_size": True}, "whole number"),
        ({"seed": -1}, "whole number"),
        ({"seed": 2**80}, "whole number"),
        ({"net_arch": [[64]]}, "net_arch"),
        ({"learning_rat": 0.1}, "nearest is `learning_rate`"),
        ({"preset": "dobule-dqn"}, "nearest is `double-dqn`"),
        ({"preset": "tabular"}, "table"),
        ({"steps": 100, "learning_starts": 1000}, "learning_starts"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, reason):
    with pytest.raises(swiftq.InputError, match=reason):
        swiftq.Agent("CartPole-v1", **options)


def test_options_take_numpy_values_and_written_counts():
    options = {"net_arch": np.array([8, 4]), "double": np.False_, "seed": np.int32(3), "tau": None}
    settings = swiftq.Agent("cartpole", steps="100k", buffer_size=1e4, **options).settings
    names = ["steps", "buffer_size", "net_arch", "double", "seed"]
    assert [settings[name] for name in names] == [100_000, 10_000, [8, 4], False, 3]


@pytest.mark.parametrize("steps", [-1, 1.5, True, "many"])
def test_a_bad_count_of_steps_is_refused(steps):
    with pytest.raises(swiftq.InputError, match="`steps` must be a whole number"):
        swiftq.Agent("cartpole").learn(steps)


def test_a_warm_up_longer_than_the_first_call_is_refused():
    with pytest.raises(swiftq.InputError, match="learning_starts"):
        swiftq.Agent("cartpole", "dqn", learning_starts=5000).learn(1000)


def test_replay_larger_than_memory_is_refused_with_a_size_that_fits():
    env = Bandit(space=spaces.Box(0, 1, (100_000,)))
    with pytest.raises((MemoryError, swiftq.InputError), match="buffer_size"):
        swiftq.Agent(env, steps=10**9, buffer_size=10**9)


@pytest.mark.parametrize(
    ("env", "kind", "reason"),
    [
        ("CartPol-v1", swiftq.InputError, "nearest is `CartPole-v1`"),
        ("", swiftq.InputError, "registered Gymnasium id. Write"),
        ("no_such_module:Thing-v0", swiftq.InputError, "no module `no_such_module`"),
        ("Pendulum-v1", swiftq.InputError, "continuous"),
        ("missing.txt", swiftq.InputError, "missing.txt"),
        (None, TypeError, "no Gymnasium environment"),
        (lambda: 3, TypeError, "the function returned"),
        (gym.Env(), swiftq.InputError, "no `observation_space`"),
    ],
)
def test_what_is_no_environment_is_refused(env, kind, reason):
    with pytest.raises(kind, match=reason):
        swiftq.Agent(env)


@pytest.mark.parametrize(
    "obs", [np.zeros(8), np.zeros((2, 2)), np.zeros((2, 2, 4)), None, (np.zeros(4), {})]
)
def test_predict_never_reshapes(obs):
    with pytest.raises(swiftq.InputError, match="`predict` was given"):
        swiftq.Agent("cartpole").predict(obs)


def test_a_policy_is_refused_on_another_environment():
    with pytest.raises(swiftq.InputError, match=r"Box\(\[4\], float\).*Box\(\[6\], float\)"):
        swiftq.Agent("CartPole-v1").policy.evaluate(env="Acrobot-v1")


def test_divergence_is_an_error_that_leaves_a_usable_policy(tmp_path):
    agent = swiftq.Agent("CartPole-v1", "replay", seed=0, optimizer="sgd", learning_rate=1e6)
    with pytest.raises(swiftq.DivergedError, match="learning_rate"):
        agent.learn(5000)
    assert np.isfinite(cartpole_values(agent)).all()
    with pytest.raises(swiftq.DivergedError):
        agent.checkpoint(tmp_path)


def test_damaged_files_are_refused_saying_how(tmp_path):
    path, agent = tmp_path / "policy.safetensors", swiftq.Agent("cartpole")
    with pytest.raises(FileNotFoundError):
        swiftq.load(path)
    agent.save(path)
    good = path.read_bytes()
    for content, reason in [
        (good[:-100], "cut short"),
        (good[:-100] + bytes([good[-100] ^ 1]) + good[-99:], "checksum"),
        (pickle.dumps(agent), "pickle"),
        (good.replace(b'version\\":2', b'version\\":9'), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(swiftq.InputError, match=reason):
            swiftq.load(path)
    with pytest.raises(OSError, match="safetensors"):
        agent.save(path / "inside a file")


def test_another_library_s_keyword_to_learn_gets_its_cure():
    agent = swiftq.Agent("cartpole")
    with pytest.raises(TypeError, match="no argument `total_timesteps`; use `steps`"):
        agent.learn(total_timesteps=1000)
    with pytest.raises(swiftq.InputError, match="`5m` is ambiguous"):
        agent.learn("5m")
