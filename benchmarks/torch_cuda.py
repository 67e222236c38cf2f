"""Time PyTorch's DQN update on a CUDA card, with the upload of each batch included.

It is tuned: fused Adam, channels-last, TF32, cuDNN's autotuner, and pinned batches that
are copied without blocking. Nothing is read back, so the host runs ahead of the card.
"""

import copy
from collections.abc import Callable
from dataclasses import replace

import harness
import torch
from torch_update import Batch, QNetwork, random_batch, update
from workloads import ATARI, LEARNERS, Learner

STEPS_PER_WAIT = 100


def as_graph(work: Callable[[], None]) -> Callable[[], None]:
    """Capture `work` as a CUDA graph, and return what replays it."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def time_update(name: str, learner: Learner, graph: bool, threads: int) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    online = QNetwork(learner).to(memory_format=torch.channels_last).cuda()
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(
        online.parameters(), learner.learning_rate, fused=True, capturable=graph
    )
    on_host = Batch(*(field.pin_memory() for field in random_batch(learner)))
    on_card = Batch(*(field.cuda() for field in on_host))

    def upload_and_update() -> None:
        for destination, source in zip(on_card, on_host, strict=True):
            destination.copy_(source, non_blocking=True)
        update(learner, online, target, optimizer, on_card)

    step = as_graph(upload_and_update) if graph else upload_and_update

    def steps() -> None:
        for _ in range(STEPS_PER_WAIT):
            step()
        torch.cuda.synchronize()

    steps()
    calls, seconds = harness.time_repeatedly(steps, 5)
    harness.report(
        peer="torch-graph" if graph else "torch-eager",
        workload=name,
        threads=threads,
        updates=calls * STEPS_PER_WAIT,
        seconds=seconds,
    )


def time_sb3(steps: int, threads: int) -> None:
    # Imported here so that timing an update needs PyTorch alone.
    from sb3_train import make_atari, shared_settings
    from stable_baselines3 import DQN

    changes = {"device": "cuda", "max_grad_norm": ATARI.learner.max_grad_norm}
    model = DQN("CnnPolicy", make_atari(ATARI), **shared_settings(ATARI) | changes)
    model.learn(ATARI.untimed_steps)
    steps_before, updates_before = model.num_timesteps, model._n_updates
    _, seconds = harness.timed(lambda: model.learn(steps, reset_num_timesteps=False))
    harness.report(
        peer="sb3-cuda",
        workload="atari",
        threads=threads,
        steps=model.num_timesteps - steps_before,
        updates=model._n_updates - updates_before,
        seconds=seconds,
    )


def main() -> None:
    parser = harness.argument_parser(__doc__, LEARNERS)
    parser.add_argument("--graph", action="store_true", help="replay a CUDA graph")
    parser.add_argument("--batch", type=harness.positive_int, help="default: the workload's")
    parser.add_argument(
        "--sb3-steps",
        type=harness.positive_int,
        help="for atari: time this many steps of Stable-Baselines3 instead",
    )
    args = parser.parse_args()
    if args.sb3_steps and (args.workload != "atari" or args.graph or args.batch):
        parser.error("--sb3-steps applies only to atari, without --graph or --batch")
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no CUDA card")
    harness.pin_threads(args.threads)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    if args.sb3_steps:
        time_sb3(args.sb3_steps, args.threads)
    else:
        learner = LEARNERS[args.workload]
        learner = replace(learner, batch_size=args.batch or learner.batch_size)
        time_update(args.workload, learner, args.graph, args.threads)


if __name__ == "__main__":
    main()
