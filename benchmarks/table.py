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
UPDATE_SCRIPTS = {"JAX": "jax_update.py", "PyTorch": "torch_update.py"}
# Two stacks of four frames, an action, a reward and two flags.
SB3_BYTES_PER_STEP = 2 * 4 * 84 * 84 + 8 + 4 + 4 + 4


def training(
    what: str, shared: list[object], ours: list[str], peer: str, theirs: list[str], repeats: int = 1
) -> Row:
    """Alternate the two sides, check that they did the same work, and take their medians."""
    pairs = [
        (run("swiftq_train.py", *shared, *ours), run(*theirs, *shared)) for _ in range(repeats)
    ]
    assert all((a["steps"], a["updates"]) == (b["steps"], b["updates"]) for a, b in pairs), pairs
    a, b = (
        statistics.median(result["steps_per_second"] for result in side)
        for side in zip(*pairs, strict=True)
    )
    return Row(what, "steps/s", a, peer, b)


def update(what: str, workload: str, peers: list[str], *ours: object) -> Row:
    """One update, beside that of the fastest of `peers`."""

    def time_of(script: str, *more: object) -> float:
        return float(run(script, workload, "--threads", 2, *more)["microseconds_per_update"])

    theirs, peer = min((time_of(UPDATE_SCRIPTS[peer]), peer) for peer in peers)
    return Row(what, "us", time_of("swiftq_update.py", *ours), peer, theirs)


def prediction(what: str, *arguments: object) -> Row:
    times = run("predict.py", *arguments)
    return Row(what, "us", times["swiftq"], "onnxruntime", times["onnxruntime"])


def small_flags(*without: str) -> list[str]:
    settings = {key: value for key, value in options(SMALL, 1).items() if key not in without}
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]


def control() -> Iterator[Row]:
    yield training(
        "`small`, built in, 1 thread", ["small"], ["--built-in"], "JAX", ["jax_train.py"], 5
    )
    whole = SMALL.steps / command_seconds("train", "cartpole", *small_flags())
    alone = run("swiftq_train.py", "small", "--built-in")["steps_per_second"]
    yield Row("`small`, the whole command", "steps/s", whole, "`learn` alone", alone)
    yield training(
        "`small`, Gymnasium's CartPole, 1 thread", ["small"], [], "SB3", ["sb3_train.py"]
    )
    yield training(
        "`zoo`, built in, 2 threads",
        ["zoo", "--threads", 2],
        ["--built-in"],
        "JAX",
        ["jax_train.py"],
    )
    lander = ["lander", "--threads", 2, "--steps", 12_000]
    yield training(
        "`lander`, first 12,000 steps, 2 threads", lander, [], "SBX", ["sb3_train.py", "--sbx"]
    )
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
    """The median time of the whole process, files and report included."""

    def once() -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = [RELEASE / "swiftq", *words, "--json", f"--out={folder}/out"]
            return timed(lambda: run(*command))[1]

    return statistics.median(once() for _ in range(5))


def seeds() -> Iterator[Row]:
    flags = ["--presets=dqn", "--seeds=16", *small_flags("preset", "seed", "threads")]
    one, two = (
        16 * SMALL.steps / command_seconds("compare", "cartpole", *flags, f"--jobs={jobs}")
        for jobs in (1, 2)
    )
    theirs = run("jax_train.py", "small", "--seeds", 16, "--threads", 2)["steps_per_second"]
    yield Row("`small`, 16 seeds, 2 cores", "steps/s", two, "JAX, vectorised", theirs)
    yield Row("The same", "steps/s", two, "swiftq, 1 core", one)


def pixels() -> Iterator[Row]:
    FRAMES.mkdir(exist_ok=True)
    for game in GAMES:
        ours = run("frames.py", game, FRAMES / game)["bytes_per_step"]
        yield Row(
            f"Replay for a step, {game}", "bytes", ours, "SB3 (its arrays)", SB3_BYTES_PER_STEP
        )
    yield update("Nature update, noise, 2 threads", "atari", ["PyTorch"])
    for game in GAMES:
        frames = f"--frames={FRAMES / game}"
        yield update(f"Nature update, {game}, 2 threads", "atari", ["PyTorch"], frames)
    for game in GAMES:
        yield training(
            f"`atari`, {game}, 2 threads",
            ["atari", "--threads", 2, "--game", game],
            [],
            "SB3",
            ["sb3_train.py"],
        )
    yield update("`minatar` update, 2 threads", "minatar", ["JAX"])
    yield prediction("Nature forward pass, noise, 2 threads", "atari", "--threads", 2)
    yield prediction(
        "Nature forward pass, MsPacman, 2 threads",
        "atari",
        "--threads",
        2,
        "--frames",
        FRAMES / GAMES[0],
    )


def shapes() -> Iterator[Row]:
    for name in SHAPES:
        yield update(f"Update, {name}, 2 threads", name, list(UPDATE_SCRIPTS))
    for name, peer in (("small", "JAX"), ("zoo", "JAX"), ("atari", "PyTorch")):
        yield update(f"`{name}` update, swiftq without AVX-512", name, [peer], "--avx2")


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "control": control,
    "seeds": seeds,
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
