"""Show what each ingredient adds to plain DQN on the built-in tasks, by `swiftq.compare`."""

import argparse
from pathlib import Path
from typing import Any

import swiftq

TASKS = ["cartpole", "acrobot", "gridworld-random"]
PLAIN: dict[str, Any] = {
    "presets": "dqn",
    "learning_rate": 1e-3,
    "target_update_interval": 250,
    "buffer_size": 100_000,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "Plain": PLAIN,
    "`double`": PLAIN | {"double": True},
    "`dueling`": PLAIN | {"dueling": True},
    "`n_steps = 3`": PLAIN | {"n_steps": 3},
    "`layer_norm`": PLAIN | {"layer_norm": True},
    "`prioritized`": PLAIN | {"prioritized": True},
    "`noisy`": PLAIN | {"noisy": True},
    "`head = categorical`": PLAIN | {"head": "categorical", "v_min": -100, "v_max": 100},
    "`head = quantile`": PLAIN | {"head": "quantile"},
    "Preset `rainbow`": {"presets": "rainbow"},
    "Preset `pqn`": {"presets": "pqn"},
    "The default": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/ingredients"))
    out = parser.parse_args().out
    print(f"| | {' | '.join(f'`{task}`' for task in TASKS)} |\n|{'---|' * (1 + len(TASKS))}")
    for index, (name, options) in enumerate(VARIANTS.items()):
        result = swiftq.compare(
            TASKS, seeds=10, seed=1000, steps=40_000, out=out / str(index), **options
        )
        means = [group["mean"] for group in result["groups"]]
        cells = ["{:.0f} ({:.0f} to {:.0f})".format(m["value"], *m["interval"]) for m in means]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
