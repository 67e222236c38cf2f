"""Time swiftq's DQN update alone, through the crates."""

import json
import os
import subprocess
from pathlib import Path

import harness
from workloads import LEARNERS, Learner

ROOT = Path(__file__).resolve().parents[1]


def architecture(learner: Learner) -> str:
    """The network as the JSON of the engine's `Architecture`."""
    convs = [
        {
            "channels": conv.channels,
            "kernel": [conv.kernel] * 2,
            "stride": [conv.stride] * 2,
            "padding": [0, 0],
        }
        for conv in learner.convs
    ]
    pixels = {"bytes": 1 / 255} if learner.pixels else "floats"
    image = {"shape": learner.observation_shape, "pixels": pixels, "convs": convs}
    return json.dumps(
        {
            "images": [image] if convs else [],
            "features": 0 if convs else learner.observation_shape[0],
            "hidden": learner.dense_sizes[1:-1],
            "outputs": [1] * learner.dueling + [learner.actions],
            "layer_norm": learner.layer_norm,
            "noisy": False,
            "shared_output_bias": False,
        }
    )


def build(gpu: bool, avx2: bool) -> Path:
    target = ROOT / "target" / "avx2" if avx2 else ROOT / "target"
    flags = {"RUSTFLAGS": "--cfg disable_dispatch_avx512"} if avx2 else {}
    command = ["cargo", "build", "--quiet", "--release", "--package=swiftq-benchmark", "--examples"]
    command += [f"--target-dir={target}", *["--features=gpu"] * gpu]
    subprocess.run(command, cwd=ROOT, env=os.environ | flags, check=True)
    return target / "release" / "examples" / "time_update"


def main() -> None:
    parser = harness.argument_parser(__doc__, LEARNERS)
    parser.add_argument("--batch", type=harness.positive_int, help="default: the workload's")
    parser.add_argument("--frames", type=Path, help="for atari: raw frames, in place of noise")
    parser.add_argument("--f32", action="store_true", help="never multiply in bfloat16")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--avx2", action="store_true", help="build without AVX-512")
    parser.add_argument("--program", type=Path, help="time_update, if it is built already")
    args = parser.parse_args()
    learner, program = LEARNERS[args.workload], args.program or build(args.gpu, args.avx2)
    harness.pin_threads(args.threads)
    values = {
        "batch": args.batch or learner.batch_size,
        "threads": args.threads,
        "max-grad-norm": learner.max_grad_norm,
        "frames": args.frames,
        "tau": learner.tau,
        "seconds": args.seconds,
    }
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    switches = {"--gpu": args.gpu, "--f32": args.f32 or args.avx2, "--double": learner.double}
    flags += [name for name, on in switches.items() if on]
    subprocess.run([program, architecture(learner), *flags], check=True)


if __name__ == "__main__":
    main()
