"""Time PyTorch's DQN update on a CUDA card, with the upload of each batch included.

It is tuned: fused Adam, channels-last, TF32, cuDNN's autotuner, and pinned batches that
are copied without blocking. Nothing is read back, so the host runs ahead of the card.
"""

import copy
from collections.abc import Callable
from dataclasses import replace

import torch

import harness
from torch_update import Batch, QNetwork, random_batch, update
from workloads import LEARNERS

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


def main() -> None:
    parser = harness.argument_parser(__doc__, LEARNERS)
    parser.add_argument("--graph", action="store_true", help="replay a CUDA graph")
    parser.add_argument(
        "--batch-size", type=harness.positive_int, help="default: the workload's"
    )
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no CUDA card")
    learner = LEARNERS[args.workload]
    learner = replace(learner, batch_size=args.batch_size or learner.batch_size)
    harness.pin_threads(args.threads)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")

    online = QNetwork(learner).to(memory_format=torch.channels_last).cuda()
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(
        online.parameters(), learner.learning_rate, fused=True, capturable=args.graph
    )
    on_host = Batch(*(field.pin_memory() for field in random_batch(learner)))
    on_card = Batch(*(field.cuda() for field in on_host))

    def upload_and_update() -> None:
        for destination, source in zip(on_card, on_host, strict=True):
            destination.copy_(source, non_blocking=True)
        update(learner, online, target, optimizer, on_card)

    step = as_graph(upload_and_update) if args.graph else upload_and_update

    def steps() -> None:
        for _ in range(STEPS_PER_WAIT):
            step()
        torch.cuda.synchronize()

    steps()
    calls, seconds = harness.time_repeatedly(steps)
    harness.report(
        peer="torch-graph" if args.graph else "torch-eager",
        workload=args.workload,
        threads=args.threads,
        updates=calls * STEPS_PER_WAIT,
        seconds=seconds,
    )


if __name__ == "__main__":
    main()
