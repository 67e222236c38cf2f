"""Fast deep Q-learning, from a Q-table to Double DQN, Rainbow and PQN.

agent = swiftq.Agent("CartPole-v1", seed=0).learn(50_000)
print(agent.evaluate(100).mean)
agent.save("policy.safetensors")
"""

from swiftq._compare import compare
from swiftq._records import Evaluation, Solution, Transition
from swiftq._swiftq import (
    MDP,
    Agent,
    DivergedError,
    EnvOutputError,
    FindingWarning,
    InputError,
    Player,
    Policy,
    __version__,
    load,
    resume,
)

__all__ = [
    "MDP",
    "Agent",
    "DivergedError",
    "EnvOutputError",
    "Evaluation",
    "FindingWarning",
    "InputError",
    "Player",
    "Policy",
    "Solution",
    "Transition",
    "__version__",
    "compare",
    "load",
    "resume",
]
