"""Time swiftq beside its peers, one process at a time, and print the table."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Row, run, timed
from swiftq_train import options
from workloads import SHAPES, SMALL

HERE = Path(__file__).parent
RELEASE = HERE.parent / "target" / "release"
FRAMES = HERE.parent / "target" / "frames"
GAMES = ("MsPacman", "Pong", "Enduro")
PEERS = {
    "JAX": ["jax_update.py"],
    "JAX, fused": ["jax_update.py", "--fuse"],
    "PyTorch": ["torch_update.py"],
    "PyTorch, bf16": ["torch_update.py", "--bf16"],
}
JAX, PYTORCH = list(PEERS)[:2], list(PEERS)[2:]
# With `optimize_memory_usage`: one stack of four frames, an action, a reward and two flags.
SB3_BYTES_PER_STEP = 4 * 84 * 84 + 8 + 4 + 4 + 4


def medians(*sides: Callable[[], float]) -> list[float]:
    """Measure each side three times, in turn."""
    rounds = [[side() for side in sides] for _ in range(3)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def training(
    what: str, shared: list[object], ours: list[object], peer: str, *theirs: object
) -> Row:
    """swiftq's whole process, beside a peer's loop alone."""
    updates_per_step: list[float] = []

    def speed(*command: object) -> float:
        result, seconds = timed(lambda: run(*command, *shared))
        updates_per_step.append(result["updates"] / result["steps"])
        is_ours = result["peer"] == "swiftq"
        return float(result["steps"] / seconds if is_ours else result["steps_per_second"])

    a, b = medians(lambda: speed("swiftq_train.py", *ours), lambda: speed(*theirs))
    assert max(updates_per_step) < 1.05 * min(updates_per_step), "the work differs"
    return Row(what, "steps/s", a, peer, b)


def update(what: str, workload: str, peers: list[str], *ours: str, seconds: float = 5) -> Row:
    """One update, beside that of whichever of `peers` wins a short trial."""

    def time_of(command: list[str], seconds: float) -> float:
        result = run(*command, workload, "--threads", 2, "--seconds", seconds)
        return float(result["microseconds_per_update"])

    peer = min(peers, key=lambda peer: time_of(PEERS[peer], 1))
    a, b = medians(
        lambda: time_of(["swiftq_update.py", *ours], seconds), lambda: time_of(PEERS[peer], seconds)
    )
    return Row(what, "us", a, peer, b)


def prediction(what: str, *arguments: object) -> Row:
    times = run("predict.py", *arguments)
    return Row(what, "us", times["swiftq"], "onnxruntime", times["onnxruntime"])


def small_flags(*without: str) -> list[str]:
    settings = {key: value for key, value in options(SMALL, 1).items() if key not in without}
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]


def control() -> Iterator[Row]:
    steps = 2_000_000
    ours, theirs = medians(
        lambda: (
            steps / command_seconds("train", "cartpole", *small_flags("steps"), f"--steps={steps}")
        ),
        lambda: run("jax_train.py", "small", "--steps", steps)["steps_per_second"],
    )
    yield Row("`small`, built in, 1 thread", "steps/s", ours, "JAX", theirs)
    what = "`small`, Gymnasium's CartPole, 1 thread"
    yield training(what, ["small"], ["--steps=500000"], "SB3", "sb3_train.py", "--steps=10000")
    what, shared = "`zoo`, built in, 2 threads", ["zoo", "--threads=2"]
    yield training(what, [*shared], ["--built-in"], "JAX", "jax_train.py", "--steps=20000")
    what, shared = "`lander`, 2 threads", ["lander", "--threads=2"]
    yield training(
        what, [*shared], ["--steps=12000"], "SBX", "sb3_train.py", "--sbx", "--steps=3000"
    )
    yield update("`default` update, 2 threads", "default", JAX)
    yield prediction("`predict`, 64x64, one observation", "small")
    yield prediction("`predict`, 64x64, 512 observations", "small", "--batch", 512)
    with tempfile.TemporaryDirectory() as folder:
        # A child of this process would start with its peak, so a small program launches it.
        peak = ["/usr/bin/time", "--format=%M", f"--output={folder}/kilobytes"]
        run(
            *peak,
            RELEASE / "swiftq",
            "train",
            "cartpole",
            *small_flags(),
            "--json",
            "--out",
            f"{folder}/run",
        )
        ours = int(Path(folder, "kilobytes").read_text()) * 1024 / 1e6
    theirs = run("sb3_train.py", "small", "--steps", 2000)["peak_rss_mb"]
    yield Row("Peak memory, `small`, the binary", "MB", ours, "SB3", theirs)


def command_seconds(*words: object) -> float:
    """The time of the whole process, files and report included."""
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: run(RELEASE / "swiftq", *words, "--json", f"--out={folder}/out"))[1]


def seeds() -> Iterator[Row]:
    flags = ["--presets=dqn", "--seeds=16", *small_flags("preset", "seed", "threads")]

    def speed(jobs: int) -> float:
        return 16 * SMALL.steps / command_seconds("compare", "cartpole", *flags, f"--jobs={jobs}")

    one, two, theirs = medians(
        lambda: speed(1),
        lambda: speed(2),
        lambda: run("jax_train.py", "small", "--seeds", 16, "--threads", 2)["steps_per_second"],
    )
    yield Row("`small`, 16 seeds, 2 cores", "steps/s", two, "JAX, vectorised", theirs)
    yield Row("The same", "steps/s", two, "swiftq, 1 core", one)


def replay() -> Iterator[Row]:
    FRAMES.mkdir(exist_ok=True)
    for game in GAMES:
        ours = run("frames.py", game, FRAMES / game)["bytes_per_step"]
        yield Row(f"Replay for a step, {game}", "bytes", ours, "SB3", SB3_BYTES_PER_STEP)


def pixels() -> Iterator[Row]:
    yield update("Nature update, noise, 2 threads", "atari", PYTORCH)
    yield update("The same in f32", "atari", PYTORCH[:1], "--f32")
    for game in GAMES:
        what, shared = f"`atari`, {game}, 2 threads", ["atari", "--threads=2", f"--game={game}"]
        yield training(what, [*shared], [], "SB3", "sb3_train.py", "--steps=600")
    yield update("`minatar` update, 2 threads", "minatar", JAX)
    yield prediction("Nature forward pass, noise, 2 threads", "atari", "--threads", 2)


def shapes() -> Iterator[Row]:
    wide = "width 1000, batch 512"
    for name in SHAPES:
        seconds = 5 if name in (wide, "1000 actions") else 1
        # PyTorch's overhead alone is several times JAX's whole update of a narrow network.
        peers = JAX if name.startswith(("width 20,", "width 100,")) else list(PEERS)
        yield update(name.capitalize(), name, peers, seconds=seconds)
    yield update(wide.capitalize(), wide, JAX)
    yield update("The same in f32", wide, JAX, "--f32")
    for name, peers in (("small", JAX), ("zoo", JAX), ("atari", PYTORCH[:1])):
        yield update(f"`{name}`, swiftq without AVX-512", name, peers, "--avx2", seconds=1)


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "control": control,
    "seeds": seeds,
    "replay": replay,
    "pixels": pixels,
    "shapes": shapes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(GROUPS), nargs="+", default=list(GROUPS))
    print("| Workload | Unit | swiftq | Peer | Peer's figure | Ratio |\n|---|---|---|---|---|---|")
    for group in parser.parse_args().only:
        for row in GROUPS[group]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
