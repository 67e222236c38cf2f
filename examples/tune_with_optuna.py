"""Tunes DQN on CartPole with Optuna, scoring each trial over several seeds.

pip install optuna && python examples/tune_with_optuna.py --out tuning
"""

import argparse
from pathlib import Path
from typing import Any

import optuna

import swiftq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--env", default="cartpole")
parser.add_argument("--trials", type=int, default=20)
parser.add_argument("--seeds", type=int, default=6)
parser.add_argument("--steps", type=int, default=30_000)
parser.add_argument("--out", type=Path, default=Path("runs/tuning"))
arguments = parser.parse_args()


def run(options: dict[str, Any], first_seed: int) -> dict[str, Any]:
    return swiftq.compare(
        arguments.env,
        presets="dqn",
        seeds=arguments.seeds,
        seed=first_seed,
        steps=arguments.steps,
        out=arguments.out,
        **options,
    )


def objective(trial: optuna.Trial) -> float:
    trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)
    trial.suggest_int("target_update_interval", 50, 5000, log=True)
    trial.suggest_categorical("n_steps", [1, 3, 5])
    result = run(trial.params, first_seed=0)
    if result["failed"]:
        # The mean of the seeds that survived would flatter these settings.
        raise optuna.TrialPruned
    return float(result["groups"][0]["mean"]["value"])


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=arguments.trials)

# The best trial was also a lucky one, so its honest score comes from seeds that it has not seen.
mean = run(study.best_params, first_seed=arguments.seeds)["groups"][0]["mean"]
print(f"best settings: {study.best_params}")
print(f"while tuning: {study.best_value:.1f}")
print(f"on new seeds: {mean['value']:.1f}, 95% interval {mean['interval']}")
