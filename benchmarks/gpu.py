"""Time swiftq on a GPU beside its CPU engine, PyTorch and Stable-Baselines3.

Prints one update's time for each network, then the speed of the whole atari workload.
The peers need a CUDA card.
"""

import argparse
from pathlib import Path
from typing import Any

import harness
import swiftq_update
from workloads import LEARNERS

UPDATES = ["small", "lander", "lander:1024", "minatar", "atari", "atari:256"]
UPDATE = "microseconds_per_update"
FORWARD = "microseconds_per_forward"


def script(name: str, threads: int, *arguments: object) -> dict[str, Any]:
    return harness.run(name, "--threads", threads, *arguments)


def sized_workload(text: str) -> tuple[str, int]:
    name, _, batch = text.partition(":")
    if name not in LEARNERS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(LEARNERS)}")
    return name, harness.positive_int(batch) if batch else LEARNERS[name].batch_size


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_updates(args: argparse.Namespace) -> None:
    program = args.program or swiftq_update.build(gpu=True, avx2=False)
    for index, (name, batch) in enumerate(args.updates):
        ours = ("swiftq_update.py", args.threads, name, "--batch", batch, "--program", program)
        gpu, cpu = script(*ours, "--gpu"), script(*ours)
        times = {"swiftq, GPU": gpu[UPDATE], "swiftq, CPU": cpu[UPDATE]}
        if not args.no_peers:
            peer = ("torch_cuda.py", args.threads, name, "--batch", batch)
            times["PyTorch, eager"] = script(*peer)[UPDATE]
            times["PyTorch, CUDA graph"] = script(*peer, "--graph")[UPDATE]
        times |= {"One action, GPU": gpu[FORWARD], "One action, CPU": cpu[FORWARD]}
        if index == 0:
            print(f"Microseconds on {gpu['device']}\n")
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
        help="CPUs for each side (default: 2)",
    )
    parser.add_argument("--program", type=Path, help="time_update, if it is built already")
    parser.add_argument("--no-peers", action="store_true", help="time swiftq alone")
    args = parser.parse_args()
    if args.updates:
        print_updates(args)
    if args.steps:
        print_training(args)


if __name__ == "__main__":
    main()
