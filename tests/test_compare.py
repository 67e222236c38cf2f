"""Comparisons from Python: their statistics, their processes, and a real Ray cluster."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import swiftq

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "swiftq"]
MODULE = """
import os, pathlib, time
import gymnasium as gym

HERE = pathlib.Path(__file__).parent

class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, fault):
        self.fault, self.steps = fault, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 100 and self.fault == "raise":
            raise KeyError("my own mistake")
        if self.steps == 100 and self.fault == "crash":
            os._exit(9)
        if self.steps >= 100 and (HERE / "hold").exists():
            (HERE / f"held-{os.getpid()}").touch()
            time.sleep(0.5)
        return 0, action + self.np_random.normal(), self.np_random.random() < 0.2, False, {}

for version, fault in enumerate([None, "raise", "crash"]):
    gym.register(f"Coin-v{version}", Coin, kwargs={"fault": fault})
"""
COIN = "coin_game:Coin-v0"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A working folder, and elsewhere a module that only `sys.path` leads to."""
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "coin_game.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.chdir(tmp_path)


def start_command(line):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(COMMAND + line.split(), stdout=subprocess.PIPE, env=variables)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def held():
    return list(Path("code").glob("held-*"))


def policies(group):
    return [Path(run["run_dir"], "policy.safetensors").read_bytes() for run in group["runs"]]


def trained_alone(env, seed, **options):
    agent = swiftq.Agent(env, seed=seed, **options)
    agent.learn(options["steps"])
    agent.save("alone.safetensors")
    return Path("alone.safetensors").read_bytes()


def test_statistics_match_scipy():
    options = {"steps": 300, "eval_episodes": 0, "net_arch": [4], "checkpoint_seconds": 0}
    vary = {"exploration_final_eps": np.array([1.0, 0.95])}
    result = swiftq.compare("cartpole", presets="dqn", vary=vary, seeds=22, out="out", **options)
    assert result == json.loads(Path("out/comparison.json").read_text())
    scores = [np.array([run["score"] for run in group["runs"]]) for group in result["groups"]]

    def chance(a, b, axis=-1):
        return stats.mannwhitneyu(a, b, axis=axis, method="asymptotic").statistic / 22**2

    def middle(sample, axis=-1):
        return stats.trim_mean(sample, 0.25, axis=axis)

    cases = [(result["pairs"][0]["probability"], scores[::-1], chance)]
    for group, sample in zip(result["groups"], scores, strict=True):
        cases += [
            (group["mean"], [sample], np.mean),
            (group["interquartile_mean"], [sample], middle),
        ]
    for ours, samples, statistic in cases:
        theirs = stats.bootstrap(samples, statistic, method="percentile", rng=0).confidence_interval
        assert ours["value"] == pytest.approx(statistic(*samples), rel=1e-12)
        # With this many seeds a plain bootstrap is only a little too narrow.
        assert ours["interval"] == pytest.approx(list(theirs), abs=0.35 * np.ptp(theirs))
        assert np.ptp(ours["interval"]) > np.ptp(theirs)


def test_runs_in_processes_are_as_if_alone_and_failures_are_reported():
    envs = [COIN, "coin_game:Coin-v1", "coin_game:Coin-v2"]
    with pytest.warns(swiftq.FindingWarning, match="2 of the runs") as caught:
        result = swiftq.compare(envs, seeds=2, steps=300, out="out")
    good, raised, crashed = result["groups"]
    assert (result["failed"], len(caught)) == (4, 2)
    assert policies(good) == [trained_alone(COIN, seed, steps=300) for seed in (0, 1)]
    assert 'raise KeyError("my own mistake")' in raised["runs"][1]["error"]
    assert "exit status: 9" in crashed["runs"][1]["error"]
    assert swiftq.compare(COIN, seeds=2, steps=300, out="out")["ran"] == 0


def test_bad_input_is_refused():
    for envs, arguments, words in [
        (lambda: None, {}, "give ids"),
        ("cartpole", {"vary": {"gama": [0.9]}}, "the nearest is `gamma`"),
        ("cartpole", {"jobs": -1}, "`jobs` must be"),
        ("NoSuchGame-v0", {}, "NoSuchGame"),
    ]:
        with pytest.raises(swiftq.InputError, match=words):
            swiftq.compare(envs, seeds=2, out="out", **arguments)
    assert not Path("out").exists()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_processes_stop_with_the_comparison_and_their_runs_start_again(stop):
    Path("code/hold").touch()
    with start_command(f"compare {COIN} --seeds 1 --steps 300 --out out") as comparison:
        wait_for(held)
        comparison.send_signal(stop)
    assert comparison.returncode == (130 if stop == signal.SIGTERM else -stop)
    wait_for(lambda: list(Path("out").rglob("report.html")))
    assert (
        json.loads(next(Path("out").rglob("summary.json")).read_text())["status"] == "interrupted"
    )
    Path("code/hold").unlink()
    (group,) = swiftq.compare(COIN, seeds=1, steps=300, out="out")["groups"]
    assert policies(group) == [trained_alone(COIN, 0, steps=300)]


@pytest.fixture
def cluster(monkeypatch):
    """A Ray cluster that contacts nothing outside 127.0.0.1, with no node yet."""
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:
        variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            # Otherwise Ray finds its own address by routing towards a public name server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": scratch,
            "TMPDIR": scratch,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings"
        # With the dashboard and statistics off, this server would still ask the cloud's metadata
        # address, and report to Ray's makers that statistics are off.
        monkeypatch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        cluster = Cluster()
        try:
            yield cluster
        finally:
            cluster.shutdown()


def test_on_ray_ctrl_c_cancels_and_a_lost_worker_s_runs_are_retried(cluster):
    local = {"node_ip_address": "127.0.0.1", "num_cpus": 1}
    alert = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    cluster.add_node(**local, include_dashboard=False, no_monitor=True, _system_config=alert)
    worker = cluster.add_node(**local)
    Path("maze.txt").write_text("S..\n.PG\n")
    Path("code/hold").touch()
    line = f"compare {COIN} maze.txt --seeds 2 --steps 300 --json --ray {cluster.address}"
    with start_command(f"{line} --out stopped") as comparison:
        wait_for(lambda: held() or comparison.poll() is not None)
        comparison.send_signal(signal.SIGINT)
    assert comparison.returncode == 130
    wait_for(lambda: not any(is_running(marker) for marker in held()))
    for marker in held():
        marker.unlink()

    with start_command(f"{line} --out remote") as comparison:
        try:
            wait_for(lambda: len(held()) == 2 or comparison.poll() is not None)
            # Each node is now in the middle of a run, and a map's file is no longer needed.
            Path("maze.txt").rename("moved.txt")
            cluster.remove_node(worker, allow_graceful=False)
            wait_for(lambda: not all(is_running(marker) for marker in held()))
            Path("code/hold").unlink()
            remote = json.loads(comparison.communicate(timeout=120)[0])
        finally:
            comparison.kill()
    assert (remote["ran"], remote["failed"]) == (4, 0)
    Path("moved.txt").rename("maze.txt")
    alone = swiftq.compare([COIN, "maze.txt"], seeds=2, steps=300, out="local")
    assert list(map(policies, remote["groups"])) == list(map(policies, alone["groups"]))
    folder = remote["groups"][0]["runs"][0]["run_dir"]
    assert f"{folder}/config.toml" in Path(folder, "report.html").read_text()
    assert swiftq.resume(Path(remote["groups"][1]["runs"][0]["run_dir"])).steps == 300


def is_running(marker):
    process = ["ps", "-o", "stat=", "-p", marker.name.removeprefix("held-")]
    return subprocess.run(process, capture_output=True).stdout.strip()[:1] not in (b"", b"Z")


def test_the_optuna_example_scores_its_best_trial_on_new_seeds():
    example = [sys.executable, ROOT / "examples" / "tune_with_optuna.py", "--out=out"]
    small = ["--trials=3", "--seeds=2", "--steps=500"]
    said = subprocess.run(example + small, capture_output=True, text=True, check=True).stdout
    (group,) = json.loads(Path("out/comparison.json").read_text())["groups"]
    assert [run["seed"] for run in group["runs"]] == [2, 3]
    assert f"on new seeds: {group['mean']['value']:.1f}" in said
    assert len(list(Path("out").rglob("summary.json"))) == 3 * 2 + 2
