"""Check that speed and memory stay flat over a long run, and time a large Atari checkpoint."""

import argparse
import os
import resource
import tempfile
from pathlib import Path

import harness

import swiftq


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def flatness(steps: int, buffer_size: int) -> None:
    agent = swiftq.Agent(
        "cartpole", "dqn", seed=0, steps=steps, buffer_size=buffer_size, train_freq=16, threads=1
    )
    print("| Steps | Steps/s | Resident MB |\n|---|---|---|")
    for _ in range(10):
        _, seconds = harness.timed(lambda: agent.learn(steps // 10))
        print(
            f"| {agent.steps:,} | {steps / 10 / seconds:,.0f} | {resident_mb():.1f} |", flush=True
        )
    print(f"{len(agent.metrics)} rows of metrics")


def checkpoint(run: Path) -> None:
    agent, loading = harness.timed(lambda: swiftq.resume(run))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.TemporaryDirectory(dir=run) as folder:
        _, saving = harness.timed(lambda: agent.checkpoint(folder))
        size = Path(folder, "agent.swiftq").stat().st_size
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    print(
        f"{size / 1e6:.0f} MB: {loading:.2f} s to resume, and {saving:.2f} s to write, "
        f"which raised the peak of memory by {growth / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=harness.positive_int, default=100_000_000)
    parser.add_argument("--buffer-size", type=harness.positive_int, default=10_000_000)
    parser.add_argument("--checkpoint", type=Path, metavar="RUN", help="time this run's instead")
    args = parser.parse_args()
    if args.checkpoint:
        checkpoint(args.checkpoint)
    else:
        flatness(args.steps, args.buffer_size)


if __name__ == "__main__":
    main()
