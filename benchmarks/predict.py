"""Time one policy from Python, in swiftq and, as its own ONNX export, in onnxruntime."""

import json
import tempfile
from pathlib import Path

import harness
import numpy as np
import onnxruntime
from gymnasium import spaces
from workloads import LEARNERS

import swiftq


def main() -> None:
    parser = harness.argument_parser(__doc__, LEARNERS)
    parser.add_argument("--batch", type=harness.positive_int, default=1)
    parser.add_argument("--frames", type=Path, help="for atari: raw frames, in place of noise")
    args = parser.parse_args()
    learner = LEARNERS[args.workload]
    harness.pin_threads(args.threads)

    top, dtype = (255, np.uint8) if learner.pixels else (1, np.float32)
    space = spaces.Box(0, top, learner.observation_shape, dtype, seed=0)
    batch = np.array([space.sample() for _ in range(args.batch)])
    if args.frames:
        middle = args.frames.stat().st_size // batch.nbytes // 2 * batch.nbytes
        batch = np.fromfile(args.frames, dtype, batch.size, offset=middle).reshape(batch.shape)
    actions = spaces.Discrete(learner.actions)
    policy = swiftq.Agent.from_spaces(
        space, actions, preset="dqn", net_arch=list(learner.hidden), seed=0
    ).policy

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = args.threads
    with tempfile.TemporaryDirectory() as folder:
        policy.export_onnx(f"{folder}/policy.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/policy.onnx", settings)
    obs, feed = batch if args.batch > 1 else batch[0], {"obs": batch}
    assert np.all(session.run(["action"], feed)[0] == policy.predict(obs))
    times = {
        "swiftq": harness.microseconds(lambda: policy.predict(obs)),
        "onnxruntime": harness.microseconds(lambda: session.run(["action"], feed)),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main()
