"""Time DQN in swiftq, from Python, with the settings that the peers get."""

from dataclasses import replace
from typing import Any

import harness
from workloads import WORKLOADS, Workload

BUILT_IN = {"CartPole-v1": "cartpole"}


def options(workload: Workload, threads: int) -> dict[str, Any]:
    learner = workload.learner
    atari = {"sticky_actions": 0, "terminal_on_life_loss": True} if learner.pixels else {}
    return {
        "preset": "dqn",
        "seed": 0,
        "threads": threads,
        "steps": workload.untimed_steps + workload.steps,
        "net_arch": list(learner.hidden),
        "learning_rate": learner.learning_rate,
        "batch_size": learner.batch_size,
        "gamma": learner.discount,
        "max_grad_norm": learner.max_grad_norm or 0,
        "train_freq": workload.steps_per_round,
        "gradient_steps": workload.updates_per_round,
        "buffer_size": workload.buffer_size,
        "learning_starts": workload.learning_starts,
        "target_update_interval": workload.target_interval,
        "exploration_initial_eps": workload.initial_epsilon,
        "exploration_final_eps": workload.final_epsilon,
        "exploration_fraction": workload.exploration_fraction,
        **atari,
    }


def main() -> None:
    parser = harness.argument_parser(__doc__, WORKLOADS)
    parser.add_argument("--steps", type=harness.positive_int, help="default: the workload's")
    parser.add_argument("--built-in", action="store_true", help="use swiftq's own CartPole")
    parser.add_argument("--game", help="the game for atari, such as Pong (default: MsPacman)")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"])
    args = parser.parse_args()
    workload = WORKLOADS[args.workload]
    # As the peers do, finish the last round.
    rounds = -(-(args.steps or workload.steps) // workload.steps_per_round)
    workload = replace(workload, steps=rounds * workload.steps_per_round)
    env = f"ALE/{args.game}-v5" if args.game else workload.env_id

    harness.pin_threads(args.threads)
    import swiftq

    agent = swiftq.Agent(
        BUILT_IN[env] if args.built_in else env,
        device=args.device,
        **options(workload, args.threads),
    )
    agent.learn(workload.untimed_steps)
    updates_before = agent.progress["updates"]
    _, seconds = harness.timed(lambda: agent.learn(workload.steps))
    harness.report(
        peer="swiftq",
        workload=f"atari:{args.game}" if args.game else args.workload,
        threads=args.threads,
        steps=workload.steps,
        updates=agent.progress["updates"] - updates_before,
        seconds=seconds,
    )


if __name__ == "__main__":
    main()
