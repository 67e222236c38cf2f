//! Times one DQN update, and a forward pass of one row, and prints a line of JSON.
//!
//! `cargo run --release -p swiftq-nn --example update -- zoo --threads 2`

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use swiftq_nn::{
    Architecture, Batch, Conv, Image, Init, Inputs, Learner, Network, Optimizer, Outputs, Pixels,
    Scratch, Training,
};

const FRAME: usize = 84 * 84;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Workload {
    Small,
    Zoo,
    Lander,
    Atari,
    Lecture,
    Minatar,
}

/// Times the engine on a workload, or on a variation of one.
#[derive(Parser)]
struct Arguments {
    workload: Workload,
    /// The most threads to use
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// For atari: a file of consecutive raw 84x84 frames, to use instead of noise
    #[arg(long)]
    frames: Option<PathBuf>,
    /// How long to time updates for
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// Rows in a batch
    #[arg(long)]
    batch: Option<usize>,
    /// Widths of the hidden layers
    #[arg(long, value_delimiter = ',')]
    hidden: Option<Vec<usize>>,
    /// Widths of the output groups
    #[arg(long, value_delimiter = ',')]
    outputs: Option<Vec<usize>>,
    /// The count of plain inputs
    #[arg(long)]
    features: Option<usize>,
    /// Add LayerNorm
    #[arg(long)]
    layer_norm: bool,
    /// Add noise to the dense layers
    #[arg(long)]
    noisy: bool,
    /// Add the third forward pass of Double DQN
    #[arg(long)]
    double: bool,
}

/// The architecture, the batch size and the greatest gradient norm.
fn settings(arguments: &Arguments) -> (Architecture, usize, Option<f32>) {
    let conv = |(channels, side, stride)| Conv {
        channels,
        kernel: [side; 2],
        stride: [stride; 2],
        padding: [0; 2],
    };
    let image = |side, pixels, convs: &[_]| {
        vec![Image {
            shape: [4, side, side],
            pixels,
            convs: convs.iter().copied().map(conv).collect(),
        }]
    };
    let nature = image(84, Pixels::Bytes(1.0 / 255.0), &[(32, 8, 4), (64, 4, 2), (64, 3, 1)]);
    let (images, features, hidden, actions, batch, clip) = match arguments.workload {
        Workload::Small => (vec![], 4, vec![64, 64], 2, 32, true),
        Workload::Zoo => (vec![], 4, vec![256, 256], 2, 64, true),
        Workload::Lander => (vec![], 8, vec![256, 256], 4, 128, true),
        Workload::Atari => (nature, 0, vec![512], 9, 32, true),
        Workload::Lecture => (vec![], 64, vec![20, 20], 4, 40, false),
        Workload::Minatar => (image(10, Pixels::Floats, &[(16, 3, 1)]), 0, vec![128], 3, 32, false),
    };
    let architecture = Architecture {
        images,
        features: arguments.features.unwrap_or(features),
        hidden: arguments.hidden.clone().unwrap_or(hidden),
        outputs: arguments.outputs.clone().unwrap_or(vec![actions]),
        layer_norm: arguments.layer_norm,
        noisy: arguments.noisy,
        shared_output_bias: false,
    };
    (architecture, arguments.batch.unwrap_or(batch), clip.then_some(10.0))
}

/// A batch of transitions. Updates take turns over many, so that no branch can be memorised.
struct Transitions {
    floats: [Vec<f32>; 2],
    bytes: [Vec<u8>; 2],
    actions: Vec<usize>,
    rewards: Vec<f32>,
}

impl Transitions {
    fn draw(
        architecture: &Architecture,
        rows: usize,
        frames: &[u8],
        rng: &mut Xoshiro256PlusPlus,
    ) -> Self {
        let floats = [(); 2]
            .map(|()| (0..rows * architecture.input_floats()).map(|_| rng.random()).collect());
        let bytes = if frames.is_empty() {
            [(); 2].map(|()| (0..rows * architecture.input_bytes()).map(|_| rng.random()).collect())
        } else {
            let starts: Vec<_> =
                (0..rows).map(|_| rng.random_range(0..frames.len() / FRAME - 4)).collect();
            let stack = |start: usize| &frames[start * FRAME..][..4 * FRAME];
            [0, 1].map(|later| {
                starts.iter().flat_map(|start| stack(start + later)).copied().collect()
            })
        };
        let actions = (0..rows).map(|_| rng.random_range(0..architecture.output_width())).collect();
        Self { floats, bytes, actions, rewards: (0..rows).map(|_| rng.random()).collect() }
    }

    fn inputs(&self, later: usize) -> Inputs<'_> {
        Inputs { rows: self.actions.len(), floats: &self.floats[later], bytes: &self.bytes[later] }
    }

    fn huber(&self, outputs: Outputs, gradient: &mut [f32]) -> bool {
        let rows = self.actions.len();
        let width = gradient.len() / rows;
        for (row, next) in outputs.target.chunks(width).enumerate() {
            let target = self.rewards[row] + 0.99 * next.iter().copied().fold(f32::MIN, f32::max);
            let taken = row * width + self.actions[row];
            gradient[taken] = (outputs.learned[taken] - target).clamp(-1.0, 1.0) / rows as f32;
        }
        true
    }
}

/// Warms up, then returns a count of calls and the seconds that they took.
fn time(seconds: f64, mut call: impl FnMut(usize)) -> (usize, f64) {
    let mut repeat = |seconds: f64| {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed().as_secs_f64() < seconds {
            let until = calls + calls / 16 + 1;
            (calls..until).for_each(&mut call);
            calls = until;
        }
        (calls, start.elapsed().as_secs_f64())
    };
    repeat(seconds / 4.0);
    repeat(seconds)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Arguments::parse();
    let (architecture, rows, max_grad_norm) = settings(&arguments);
    architecture.check()?;
    let frames = arguments.frames.as_ref().map(std::fs::read).transpose()?;
    if frames
        .as_ref()
        .is_some_and(|frames| frames.len() < 5 * FRAME || architecture.input_bytes() == 0)
    {
        return Err("--frames needs the atari workload and a file of five frames or more".into());
    }
    if rows == 0 || arguments.seconds <= 0.0 {
        return Err("--batch and --seconds must be above zero".into());
    }
    let (frames, rng) = (frames.unwrap_or_default(), &mut Xoshiro256PlusPlus::seed_from_u64(0));
    let parameters = architecture.initialise(Init::FanIn, rng);
    let (optimizer, threads) = (Optimizer::Adam { epsilon: 1e-8 }, arguments.threads);
    let training = Training { optimizer, max_grad_norm, target: true, noise_seed: 0, threads };
    let mut learner = Learner::new(&architecture, training, &parameters);

    let batches: Vec<_> =
        (0..32).map(|_| Transitions::draw(&architecture, rows, &frames, rng)).collect();
    let (updates, seconds) = time(arguments.seconds, |i| {
        let sample = &batches[i % batches.len()];
        let (learned, later) = (sample.inputs(0), sample.inputs(1));
        let batch =
            Batch { learned, online: arguments.double.then_some(later), target: Some(later) };
        let norm =
            learner.fit(batch, 1e-4, &mut |outputs, gradient| sample.huber(outputs, gradient));
        assert!(norm.is_some(), "the network diverged");
    });

    let singles: Vec<_> =
        (0..256).map(|_| Transitions::draw(&architecture, 1, &frames, rng)).collect();
    let (network, mut scratch) = (Network::new(&architecture, &parameters), Scratch::default());
    let mut out = vec![0.0; architecture.output_width()];
    let (forwards, forward_seconds) = time(arguments.seconds / 8.0, |i| {
        network.predict(singles[i % singles.len()].inputs(0), &mut scratch, black_box(&mut out));
    });

    println!(
        "{{\"peer\": \"swiftq\", \"workload\": \"{}\", \"threads\": {threads}, \"updates\": {updates}, \
         \"seconds\": {seconds:.4}, \"microseconds_per_update\": {:.2}, \"microseconds_per_forward\": {:.3}}}",
        format!("{:?}", arguments.workload).to_lowercase(),
        seconds / updates as f64 * 1e6,
        forward_seconds / forwards as f64 * 1e6,
    );
    Ok(())
}
