"""Single and vector environments: what is stored, seeded, limited and closed."""

import contextlib
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from envs import Bandit, Chain, Fork, ForkWithMethod, exact
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

import swiftq

VECTORS = {
    "sync": SyncVectorEnv,
    "wrapped": lambda *args, **options: VectorWrapper(SyncVectorEnv(*args, **options)),
    "async": AsyncVectorEnv,
}


@pytest.fixture(params=VECTORS)
def vector(request):
    made = []

    def make(makers, mode=AutoresetMode.NEXT_STEP):
        made.append(VECTORS[request.param](makers, autoreset_mode=mode))
        return made[-1]

    make.kind = request.param
    yield make
    for env in made:
        env.close()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("truncate", [False, True])
def test_every_autoreset_mode_stores_only_real_transitions(vector, mode, truncate):
    envs = vector([partial(Chain, truncate=truncate)] * 2, mode)
    # Environments share their metadata, so another's mode must not be mistaken for this one's.
    SyncVectorEnv([Chain], autoreset_mode=next(other for other in AutoresetMode if other != mode))
    agent = swiftq.Agent(envs, **exact()).learn(100)
    # A step from the last state, or a truncation that led to the first, would change these.
    assert agent.q_values([0, 1, 2]).ravel().tolist() == [1.5, 1, 0]
    assert (agent.progress["episodes"], agent.progress["recent_length"]) == (50, 2)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("make", [Fork, ForkWithMethod])
def test_masks_reach_through_vector_environments(vector, mode, make):
    agent = swiftq.Agent(vector([partial(make, 3), partial(make, 4)], mode), **exact())
    if (mode, make) == (AutoresetMode.SAME_STEP, ForkWithMethod) and vector.kind != "sync":
        with pytest.raises(swiftq.EnvOutputError, match="another `autoreset_mode`"):
            agent.learn(1000)
        return
    agent.learn(1000)
    np.testing.assert_allclose(agent.q_values([0, 1]).max(1), [14 / 3, 16 / 3], rtol=1e-5)
    assert agent.evaluate(2).returns == [7, 10]


def test_evaluation_does_not_favour_short_episodes(vector):
    envs = vector([partial(wrappers.TimeLimit, Chain(100), length) for length in (1, 100)])
    assert swiftq.Agent(envs).evaluate(10).mean == 50.5


def test_a_pending_auto_reset_is_not_taken_for_a_step():
    with contextlib.closing(AsyncVectorEnv([Chain] * 2, shared_memory=False)) as envs:
        assert swiftq.Agent(envs).evaluate(6).lengths == [2] * 6


def test_a_vector_environments_bad_output_is_refused():
    class Spoiling(VectorWrapper):
        def step(self, actions):
            return self.spoil(*self.env.step(actions))

    for spoil, reason in [
        (lambda obs, *rest: (obs[:1], *rest), r"lanes 0 to 1: .* shape \[1\], which must be \[2\]"),
        (lambda obs, *rest: (obs * [1, 9], *rest), "lane 1: .* = 9"),
        (lambda obs, reward, *rest: (obs, 1.0, *rest), "lanes 0 to 1: .* one number for each lane"),
        (lambda obs, reward, *rest: (obs, [0, np.nan], *rest), "lane 1: .* NaN reward"),
    ]:
        envs = Spoiling(SyncVectorEnv([Chain] * 2))
        envs.spoil = spoil
        with pytest.raises(swiftq.EnvOutputError, match=f"^step 1, {reason}"):
            swiftq.Agent(envs).learn(10)


def test_a_vector_environment_gets_actions_and_gives_dicts_in_its_own_spaces(vector):
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (1,), np.uint8))
    seen = [{"a": 2, "b": np.uint8([0])}, {"a": 1, "b": np.uint8([1])}]
    actions = spaces.MultiDiscrete([2, 2], np.int16, start=[-1, 3])
    pays = [lambda action: float(action.sum()), lambda action: -float(action.sum())]
    makers = [
        partial(Bandit, actions, pay, space, obs) for pay, obs in zip(pays, seen, strict=True)
    ]
    agent = swiftq.Agent(vector(makers, AutoresetMode.SAME_STEP), **exact()).learn(600)
    assert agent.predict(seen).tolist() == [[0, 4], [-1, 3]]


def test_a_natively_vectorised_environment_is_learned_from():
    agent = swiftq.Agent(gym.make_vec("CartPole-v1", 8), seed=0).learn(20_000)
    assert agent.settings["n_envs"] == 8
    assert agent.evaluate(8).mean > 80


def test_a_time_limit_is_not_an_ending():
    forever = partial(Bandit, spaces.Discrete(1), lambda _: 1.0, ends=False)
    for env, limit in [(wrappers.TimeLimit(forever(), 5), None), (forever(), 5), (forever, 5)]:
        agent = swiftq.Agent(env, **exact(gamma=0.9, max_episode_steps=limit)).learn(500)
        assert agent.q_values(0)[0] == pytest.approx(10)
        assert agent.evaluate(1).lengths == [5]


@pytest.mark.parametrize("limit", [None, 50, 300])
def test_an_ids_time_limit_can_be_moved_either_way(limit):
    agent = swiftq.Agent("MountainCar-v0", "dqn", seed=0, max_episode_steps=limit).learn(600)
    scores = agent.evaluate(1)
    assert (agent.progress["recent_length"], *scores.lengths) == (limit or 200, limit or 200)
    assert scores.capped == 0


def test_a_time_limit_that_cannot_be_honoured_is_refused():
    with pytest.raises(swiftq.InputError, match="own `TimeLimit` ends episodes at 500"):
        swiftq.Agent(gym.make("CartPole-v1"), max_episode_steps=501).learn(10)
    with pytest.raises(swiftq.InputError, match="resets itself"):
        swiftq.Agent(gym.make_vec("CartPole-v1", 2), max_episode_steps=5).learn(10)
    envs = VECTORS["wrapped"]([partial(Chain, 9)] * 2, autoreset_mode=AutoresetMode.DISABLED)
    assert swiftq.Agent(envs, max_episode_steps=5).learn(50).progress["recent_length"] == 5


def test_an_endless_episode_stops_at_a_cap_and_says_so():
    agent = swiftq.Agent(Bandit(ends=False))
    with pytest.warns(swiftq.FindingWarning, match="had not ended after 10000 steps"):
        assert agent.evaluate(2).capped == 2
    assert agent.evaluate(1, max_steps=7).lengths == [7]


class Reusing(Chain):
    def __init__(self):
        super().__init__()
        self.observation_space, self.array = spaces.Box(0, 2, (1,), np.int64), np.zeros(1, np.int64)

    def reset(self, **options):
        self.array[0], info = super().reset(**options)
        return self.array, info

    def step(self, action):
        self.array[0], *rest = super().step(action)
        return self.array, *rest


def test_a_reused_array_is_copied():
    agent = swiftq.Agent(Reusing(), **exact(experience="replay", batch_size=4)).learn(100)
    assert agent.q_values([[0], [1], [2]]).ravel().tolist() == [1.5, 1, 0]


def test_an_id_trains_exactly_as_the_environment_that_gymnasium_makes():
    by_id, by_object = (
        swiftq.Agent(env, seed=0, steps=3000).learn(3000)
        for env in ("Acrobot-v1", gym.make("Acrobot-v1"))
    )
    np.testing.assert_array_equal(by_id.q_values(np.ones(6)), by_object.q_values(np.ones(6)))


def the_same_each_time():
    env = Chain(5)
    return lambda: env


def test_only_the_environments_that_swiftq_made_are_closed():
    made, closed = [], []

    class Counted(Chain):
        def __init__(self):
            super().__init__()
            made.append(self)

        def close(self):
            closed.append(self)

    agent = swiftq.Agent(Counted, n_envs=3).learn(30)
    agent.evaluate(1)
    agent.evaluate(1, env=Counted)
    assert (len(made), closed) == (4, made[3:])
    del agent
    swiftq.Agent(Counted)
    swiftq.Agent(Counted()).learn(10).evaluate(1)
    assert sorted(map(id, closed)) == sorted(map(id, made[:5]))


def test_one_environment_cannot_fill_several_lanes():
    with pytest.raises(swiftq.InputError, match="`n_envs` is 2"):
        swiftq.Agent(Chain(), n_envs=2)
    with pytest.raises(swiftq.InputError, match="same environment twice"):
        swiftq.Agent(the_same_each_time(), n_envs=2).learn(10)


@pytest.mark.parametrize("game", ["Breakout", "Seaquest"])
def test_minatar_gets_a_small_pooled_network(game):
    agent = swiftq.Agent(f"MinAtar/{game}-v1", seed=0, steps=1000).learn(1000)
    settings = agent.settings
    assert (settings["convs"], settings["frame_stack"]) == (["32x3/1p1", "max2/2"] * 2, 1)
    # Seaquest's board is a cube.
    assert settings["image_layout"] == ("channels-last" if game == "Seaquest" else "auto")
    assert agent.updates > 0
