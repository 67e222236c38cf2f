"""Check that ten of swiftq's updates match PyTorch's, from the same weights and transitions."""

import copy
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_update import QNetwork
from workloads import LEARNERS, Learner

import swiftq

UPDATES = 10
RATE = 1e-3
TOLERANCE = 1e-3
OPTIMIZERS: dict[str, Callable[[Iterable[Tensor]], torch.optim.Optimizer]] = {
    "sgd": lambda weights: torch.optim.SGD(weights, RATE),
    "adam": lambda weights: torch.optim.Adam(weights, RATE, eps=1e-4),
    "radam": lambda weights: torch.optim.RAdam(weights, RATE, eps=1e-4),
    "rmsprop": lambda weights: torch.optim.RMSprop(weights, RATE, alpha=0.9, eps=1e-4),
}
# Two set-ups whose minibatches are known without seeing swiftq's random numbers.
SETUPS: dict[str, dict[str, Any]] = {
    "double DQN on the newest transition": {
        "preset": "double-dqn",
        "buffer_size": 1,
        "learning_starts": 0,
        "train_freq": 1,
        "tau": 0.3,
    },
    "Q-learning on batches of 32": {
        "preset": "dqn",
        "experience": "rollout",
        "rollout_steps": 32,
        "epochs": 1,
        "minibatches": 1,
        "q_lambda": 0,
    },
}


def weights(agent: swiftq.Agent) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        agent.save(f"{folder}/policy.safetensors")
        tensors = load_file(f"{folder}/policy.safetensors")
    layers = sorted(
        {name.rpartition(".")[0] for name in tensors} - {""},
        key=lambda name: ("ido".index(name[0]), name),
    )
    return torch.cat(
        [tensors[f"{layer}.{kind}"].flatten() for layer in layers for kind in ("weight", "bias")]
    )


def disagreement(learner: Learner, optimizer_name: str, setup: dict[str, Any]) -> float:
    """The distance between the two results, as a share of the distance travelled."""
    top, dtype = (255, np.uint8) if learner.pixels else (1, np.float32)
    space = spaces.Box(0, top, learner.observation_shape, dtype, seed=0)
    options = {"optimizer": optimizer_name, "learning_rate": RATE, "max_grad_norm": 0.5, **setup}
    if optimizer_name != "sgd":
        options["optimizer_eps"] = 1e-4
    agent = swiftq.Agent.from_spaces(
        space, spaces.Discrete(learner.actions), seed=0, net_arch=list(learner.hidden), **options
    )
    start, online = weights(agent), QNetwork(learner)
    nn.utils.vector_to_parameters(start.clone(), online.parameters())
    target = copy.deepcopy(online) if "tau" in setup else online
    optimizer, rng = OPTIMIZERS[optimizer_name](online.parameters()), np.random.default_rng(0)

    for _ in range(UPDATES):
        rows = []
        for _ in range(setup.get("rollout_steps", 1)):
            first, second, paid, ends = (
                space.sample(),
                space.sample(),
                rng.normal(),
                rng.random() < 0.3,
            )
            rows.append((first, agent.act(first), np.float32(paid), second, np.float32(not ends)))
            agent.observe(second, paid, ends, not ends)
        obs, action, reward, next_obs, alive = (
            torch.tensor(np.array(column)) for column in zip(*rows, strict=True)
        )
        with torch.no_grad():
            next_value = target(next_obs).gather(1, online(next_obs).argmax(1, keepdim=True))[:, 0]
        value = online(obs).gather(1, action[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(value, reward + 0.99 * alive * next_value).backward()
        nn.utils.clip_grad_norm_(online.parameters(), 0.5)
        optimizer.step()
        for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
            slow.data.lerp_(fast.data, setup.get("tau", 0))
    assert agent.progress["updates"] == UPDATES
    theirs = nn.utils.parameters_to_vector(online.parameters()).detach()
    return float((weights(agent) - theirs).norm() / (theirs - start).norm())


def main() -> None:
    worst = 0.0
    for workload in ("small", "lander", "minatar", "atari"):
        for name, setup in SETUPS.items():
            shares = {
                optimizer: disagreement(LEARNERS[workload], optimizer, setup)
                for optimizer in OPTIMIZERS
            }
            print(f"{workload}, {name}:", *(f"{key} {share:.1e}" for key, share in shares.items()))
            worst = max(worst, *shares.values())
    if not worst < TOLERANCE:
        raise SystemExit(f"the results differ by {worst:.1e} of the distance travelled")


if __name__ == "__main__":
    main()
