"""Kills training runs at random moments, and checks that nothing is lost.

After every kill the checkpoint and any policy must open. Every run is resumed to its end, where its
policy must equal an unbroken run's byte for byte, and its metrics row for row.

    cargo build --release && python scripts/kill_test.py
"""

import argparse
import csv
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

RUNS = [
    "cartpole --steps 60k",
    "acrobot --steps 60k --n-envs 4 --prioritized",
    "cliff --steps 3M --preset tabular-double",
    "mountain-car --steps 150k --preset pqn",
    "chase --steps 4k",
]
# Checkpoints come so often that many kills land inside one.
COMMON = "--seed 1 --checkpoint-seconds 0.01 --eval-episodes 2 --threads 1"
LONGEST_LIFE = 0.3


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stderr}")


def result(folder: Path) -> tuple[bytes, list[dict[str, str]]]:
    with open(folder / "metrics.csv", newline="") as file:
        rows = [{**row, "seconds": ""} for row in csv.DictReader(file)]
    return (folder / "policy.safetensors").read_bytes(), rows


def check_files(swiftq: str, folder: Path) -> str:
    """Opens what a killed run left, changing nothing, and says when the kill came."""
    if (folder / "policy.safetensors").exists():
        run(swiftq, "eval", folder, "--episodes", "1", "--step-cap", "1")
    if not (folder / "checkpoint" / "agent.swiftq").exists():
        if (folder / "metrics.csv").exists():
            sys.exit(f"{folder} began to train with no checkpoint")
        return "before training began"
    return "in the middle of a write" if any(folder.rglob(".unfinished-*")) else "between writes"


def train_with_kills(swiftq: str, train: list[str], folder: Path, rng: random.Random) -> list[str]:
    """Kills and resumes a run until it ends by itself. Each resume opens the checkpoint."""
    moments = []
    while True:
        started = (folder / "config.toml").exists()
        command = [swiftq, "resume", folder] if started else [swiftq, *train, "--out", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        time.sleep(rng.uniform(0, LONGEST_LIFE))
        status = process.poll()
        process.kill()
        _, errors = process.communicate()
        if status == 0:
            return moments
        if status is not None or b"error" in errors:
            sys.exit(f"{command} failed:\n{errors.decode()}")
        moments.append(check_files(swiftq, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swiftq", default="target/release/swiftq")
    parser.add_argument("--kills", type=int, default=200, help="the least number of kills")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, moments, runs = random.Random(arguments.seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        while moments.total() < arguments.kills:
            index = runs % len(RUNS)
            train = f"train {RUNS[index]} {COMMON}".split()
            whole, broken = Path(scratch, f"whole-{index}"), Path(scratch, "broken")
            if not whole.exists():
                run(arguments.swiftq, *train, "--checkpoint-seconds", "0", "--out", whole)
            moments.update(train_with_kills(arguments.swiftq, train, broken, rng))
            if result(broken) != result(whole):
                sys.exit(f"`{RUNS[index]}` ended differently after its kills")
            shutil.rmtree(broken)
            runs += 1
    print(f"{moments.total()} kills in {runs} runs, each of which ended as an unbroken one")
    for moment, count in moments.most_common():
        print(f"{count:5} {moment}")


if __name__ == "__main__":
    main()
