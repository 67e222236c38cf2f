"""Time swiftq on a GPU beside its CPU engine, PyTorch and Stable-Baselines3.

Prints one update's time for each network, then the speed of the whole atari workload.
The peers need a CUDA card.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import harness
from workloads import LEARNERS, Learner

HERE = Path(__file__).resolve().parent
UPDATES = ["small", "lander", "lander:1024", "minatar", "atari", "atari:256"]
UPDATE = "microseconds_per_update"
FORWARD = "microseconds_per_forward"


def run(*command: object) -> dict[str, Any]:
    """Run a benchmark and return the JSON on its last line."""
    words = [str(word) for word in command]
    process = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if process.returncode != 0:
        raise SystemExit(f"this failed: {' '.join(words)}")
    result: dict[str, Any] = json.loads(process.stdout.splitlines()[-1])
    return result


def script(name: str, threads: int, *arguments: object) -> dict[str, Any]:
    return run(sys.executable, HERE / name, "--threads", threads, *arguments)


def architecture(learner: Learner) -> str:
    """The network as the JSON of the engine's `Architecture`."""
    convs = [
        {
            "channels": conv.channels,
            "kernel": [conv.kernel] * 2,
            "stride": [conv.stride] * 2,
            "padding": [0, 0],
        }
        for conv in learner.convs
    ]
    pixels = {"bytes": 1 / 255} if learner.pixels else "floats"
    image = {"shape": learner.observation_shape, "pixels": pixels, "convs": convs}
    return json.dumps(
        {
            "images": [image] if convs else [],
            "features": 0 if convs else learner.observation_shape[0],
            "hidden": learner.hidden,
            "outputs": [learner.actions],
            "layer_norm": False,
            "noisy": False,
            "shared_output_bias": False,
        }
    )


def sized_workload(text: str) -> tuple[str, int]:
    name, _, batch = text.partition(":")
    if name not in LEARNERS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(LEARNERS)}")
    return name, harness.positive_int(batch) if batch else LEARNERS[name].batch_size


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_updates(args: argparse.Namespace) -> None:
    examples = args.examples.resolve() if args.examples else build_examples()
    for index, (name, batch) in enumerate(args.updates):
        learner = LEARNERS[name]
        clip = [learner.max_grad_norm] if learner.max_grad_norm else []
        gpu = run(examples / "time_update", architecture(learner), batch, *clip)
        cpu = run(examples / "update", name, "--batch", batch)
        times = {"swiftq, GPU": gpu[UPDATE], "swiftq, one CPU core": cpu[UPDATE]}
        if not args.no_peers:
            peer = ("torch_cuda.py", args.threads, name, "--batch", batch)
            times["PyTorch, eager"] = script(*peer)[UPDATE]
            times["PyTorch, CUDA graph"] = script(*peer, "--graph")[UPDATE]
        times |= {"One action, GPU": gpu[FORWARD], "One action, CPU": cpu[FORWARD]}
        if index == 0:
            software = ", a software adapter" if gpu["software"] else ""
            print(f"Microseconds on {gpu['adapter']}{software}\n")
            print_row(["Network", "Batch", *times])
            print_row(["---"] * (2 + len(times)))
        cells = [f"{time:,.{1 if time < 10 else 0}f}" for time in times.values()]
        print_row([name, str(batch), *cells])


def print_training(args: argparse.Namespace) -> None:
    def rate(name: str, *arguments: object) -> float:
        result = script(name, args.threads, "atari", *arguments)
        return float(result["steps_per_second"])

    ours = rate("swiftq_train.py", "--device", "gpu", "--steps", args.steps)
    print(f"\nThe atari workload in swiftq: {ours:,.0f} steps a second", flush=True)
    if not args.no_peers:
        theirs = rate("torch_cuda.py", "--sb3-steps", args.steps)
        print(f"In Stable-Baselines3: {theirs:,.0f} (a ratio of {ours / theirs:.1f})")


def build_examples() -> Path:
    for package, example in [("swiftq-gpu", "time_update"), ("swiftq-nn", "update")]:
        command = ["cargo", "build", "--release", "-p", package, "--example", example]
        subprocess.run(command, cwd=HERE, check=True)
    return HERE.parent / "target" / "release" / "examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--updates",
        nargs="*",
        type=sized_workload,
        default=[sized_workload(text) for text in UPDATES],
        metavar="WORKLOAD[:BATCH]",
        help=f"the updates to time (default: {' '.join(UPDATES)})",
    )
    parser.add_argument(
        "--steps",
        type=int,
        default=4000,
        help="steps of the atari workload, or 0 to leave it out (default: 4000)",
    )
    parser.add_argument(
        "--threads",
        type=harness.positive_int,
        default=2,
        help="CPUs for PyTorch and for the training runs (default: 2)",
    )
    parser.add_argument(
        "--examples",
        type=Path,
        help="a folder with the programs time_update and update (default: build them)",
    )
    parser.add_argument("--no-peers", action="store_true", help="time swiftq alone")
    args = parser.parse_args()
    if args.updates:
        print_updates(args)
    if args.steps:
        print_training(args)


if __name__ == "__main__":
    main()
