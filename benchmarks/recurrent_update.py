"""Time one update of the default recurrent agent, in swiftq, in JAX and in PyTorch.

Each side has the same network, learns from the same count of sequences of one length, and makes
one pass by the online weights and one by the target's. The next values are those of the next row.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from typing import Any

import harness
import swiftq_update
from workloads import LEARNERS

FEATURES, ACTIONS, WIDTH = 4, 4, 64
RATE, DISCOUNT, TAU, MAX_NORM = 1e-4, 0.99, 0.1, 10.0
# The count of sequences and the rows in each.
SHAPES = [(8, 17), (1, 129), (8, 129)]
PEERS = ["JAX", "JAX, fused", "PyTorch"]
UPDATES_PER_CALL = 20


def jax_update(sequences: int, length: int, threads: int, fuse: bool) -> Callable[[], None]:
    import jax
    import jax.numpy as jnp
    import optax
    from jax_update import configure_jax

    configure_jax(LEARNERS["zoo"], threads, fuse)
    sizes = [(FEATURES + ACTIONS, WIDTH), *[(WIDTH, 3 * WIDTH)] * 2, (WIDTH, 2 * WIDTH)]
    sizes += [(WIDTH, 1), (WIDTH, ACTIONS)]
    key = jax.random.key(0)
    layers = [(jax.random.normal(key, size) / 8, jnp.zeros(size[1])) for size in sizes]
    network = (layers, [(jnp.ones(size), jnp.zeros(size)) for size in (WIDTH, 2 * WIDTH)])
    optimizer = optax.chain(optax.clip_by_global_norm(MAX_NORM), optax.adam(RATE))

    def q_values(network: Any, inputs: jax.Array, state: jax.Array) -> jax.Array:
        layers, norms = network

        def dense(index: int, x: jax.Array) -> Any:
            sums = x.reshape(-1, x.shape[-1]) @ layers[index][0] + layers[index][1]
            return sums.reshape(*x.shape[:-1], -1)

        def activate(index: int, x: jax.Array) -> Any:
            return jax.nn.relu(jax.nn.standardize(x) * norms[index][0] + norms[index][1])

        def step(state: jax.Array, sums: jax.Array) -> tuple[jax.Array, jax.Array]:
            x, u = jnp.split(sums, 3, -1), jnp.split(dense(2, state), 3, -1)
            candidate = jnp.tanh(x[0] + jax.nn.sigmoid(x[2] + u[2]) * u[0])
            state += jax.nn.sigmoid(x[1] + u[1]) * (candidate - state)
            return state, state

        states = jax.lax.scan(step, state, dense(1, activate(0, dense(0, inputs))))[1]
        first, second = jnp.split(activate(1, dense(3, states)), 2, -1)
        advantages = dense(5, second)
        return jnp.asarray(dense(4, first) + advantages - advantages.mean(-1, keepdims=True))

    def update(nets: Any, batch: Any) -> tuple[Any, None]:
        (network, target, moments), (inputs, state, taken, rewards) = nets, batch
        later = q_values(target, inputs, state)[1:]

        def loss(network: Any) -> Any:
            values = q_values(network, inputs, state)
            chosen = jax.nn.one_hot(values[1:].argmax(-1), ACTIONS)
            aims = rewards + DISCOUNT * (later * chosen).sum(-1)
            return optax.huber_loss((values[:-1] * taken).sum(-1), aims).mean()

        changes, moments = optimizer.update(jax.grad(loss)(network), moments)
        network = optax.apply_updates(network, changes)
        return (network, optax.incremental_update(network, target, TAU), moments), None

    # Many updates run in one call, so that Python's dispatch does not count.
    steps = (UPDATES_PER_CALL, length - 1, sequences)
    batches = (
        jax.random.uniform(key, (UPDATES_PER_CALL, length, sequences, FEATURES + ACTIONS)),
        jax.random.uniform(key, (UPDATES_PER_CALL, sequences, WIDTH)),
        jax.nn.one_hot(jax.random.randint(key, steps, 0, ACTIONS), ACTIONS),
        jax.random.uniform(key, steps),
    )
    nets = (network, network, optimizer.init(network))
    scan = jax.jit(lambda nets, batches: jax.lax.scan(update, nets, batches)[0])
    compiled = scan.lower(nets, batches).compile()

    def call() -> None:
        nonlocal nets
        nets = jax.block_until_ready(compiled(nets, batches))

    return call


def torch_update(sequences: int, length: int, threads: int) -> Callable[[], None]:
    import copy

    import torch
    from torch import nn

    harness.pin_threads(threads)
    torch.set_num_threads(threads)

    def hidden(inputs: int, width: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU())

    layers = [hidden(FEATURES + ACTIONS, WIDTH), nn.GRU(WIDTH, WIDTH), hidden(WIDTH, 2 * WIDTH)]
    network = nn.ModuleList([*layers, nn.Linear(WIDTH, 1), nn.Linear(WIDTH, ACTIONS)])
    target = copy.deepcopy(network).requires_grad_(False)
    optimizer = torch.optim.Adam(network.parameters(), RATE, fused=True)
    weights, followers = list(network.parameters()), list(target.parameters())
    inputs, state = (
        torch.rand(length, sequences, FEATURES + ACTIONS),
        torch.rand(1, sequences, WIDTH),
    )
    taken, rewards = (
        torch.randint(ACTIONS, (length - 1, sequences, 1)),
        torch.rand(length - 1, sequences, 1),
    )

    def q_values(layers: nn.ModuleList) -> Any:
        first, second = layers[2](layers[1](layers[0](inputs), state)[0]).chunk(2, -1)
        advantages = layers[4](second)
        return layers[3](first) + advantages - advantages.mean(-1, keepdim=True)

    def call() -> None:
        for _ in range(UPDATES_PER_CALL):
            values = q_values(network)
            aims = rewards + DISCOUNT * q_values(target)[1:].gather(-1, values[1:].argmax(-1, True))
            optimizer.zero_grad()
            nn.functional.huber_loss(values[:-1].gather(-1, taken), aims).backward()
            nn.utils.clip_grad_norm_(weights, MAX_NORM)
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(followers, weights, TAU)

    return call


def swiftq_microseconds(sequences: int, length: int, threads: int, seconds: float) -> float:
    architecture = {
        "images": [],
        "features": FEATURES,
        "hidden": [WIDTH, 2 * WIDTH],
        "recurrence": {"width": WIDTH, "cues": ACTIONS},
        "outputs": [1, ACTIONS],
        "layer_norm": True,
        "noisy": False,
        "shared_output_bias": False,
    }
    flags = [f"--batch={sequences * length}", f"--length={length}", f"--threads={threads}"]
    flags += [f"--max-grad-norm={MAX_NORM}", f"--tau={TAU}", f"--seconds={seconds}", "--double"]
    program = swiftq_update.build(gpu=False, avx2=False)
    return float(harness.run(program, json.dumps(architecture), *flags)["microseconds_per_update"])


def row(sequences: int, length: int, threads: int, seconds: float) -> harness.Row:
    """Beside the peer and count of threads that win a short trial, as medians of three turns."""

    def time_of(peer: str, threads: int, seconds: float) -> float:
        flags = [f"--peer={peer}", f"--threads={threads}", f"--seconds={seconds}"]
        result = harness.run("recurrent_update.py", *flags, "--shape", sequences, length)
        return float(result["microseconds_per_update"])

    ways = [(peer, count) for peer in PEERS for count in {1, threads}]
    way = min(ways, key=lambda way: time_of(*way, seconds / 4))
    turns = [
        (swiftq_microseconds(sequences, length, threads, seconds), time_of(*way, seconds))
        for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return harness.Row(f"{sequences} x {length} steps", "us", ours, way[0], theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", choices=PEERS, help="time this alone, on the one `--shape`")
    parser.add_argument("--shape", type=harness.positive_int, nargs=2, metavar=("COUNT", "LENGTH"))
    parser.add_argument("--threads", type=harness.positive_int, default=2)
    parser.add_argument("--seconds", type=float, default=2)
    args = parser.parse_args()
    shapes = [args.shape] if args.shape else SHAPES
    if not args.peer:
        print(
            "| Workload | Unit | swiftq | Peer | Peer's figure | Ratio |\n|---|---|---|---|---|---|"
        )
        for sequences, length in shapes:
            print(row(sequences, length, args.threads, args.seconds), flush=True)
        return
    sequences, length = shapes[0]
    if args.peer == "PyTorch":
        call = torch_update(sequences, length, args.threads)
    else:
        call = jax_update(sequences, length, args.threads, fuse=args.peer != "JAX")
    calls, seconds = harness.time_repeatedly(call, args.seconds)
    updates = calls * UPDATES_PER_CALL
    harness.report(
        peer=args.peer, workload="recurrent", threads=args.threads, updates=updates, seconds=seconds
    )


if __name__ == "__main__":
    main()
