//! Times one DQN update, and a forward pass of one row, and prints a line of JSON.
//! `benchmarks/swiftq_update.py` builds it and describes the networks.

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use swiftq_nn::{
    Architecture, Batch, Graph, Init, Inputs, Learner, Optimizer, Outputs, Precision, Training,
};

const FRAME: usize = 84 * 84;
const RATE: f32 = 1e-4;
const DISCOUNT: f32 = 0.99;

#[derive(Parser)]
struct Arguments {
    /// The network, as the JSON of an `Architecture`
    architecture: String,
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// For a recurrent network: the rows of the batch in each sequence
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    length: u16,
    #[arg(long)]
    max_grad_norm: Option<f32>,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// A file of consecutive raw 84x84 frames, to use instead of noise
    #[arg(long)]
    frames: Option<PathBuf>,
    /// Multiply in f32 only
    #[arg(long)]
    f32: bool,
    /// Choose the next action by the online network
    #[arg(long)]
    double: bool,
    /// Blend the target network by this after each update
    #[arg(long)]
    tau: Option<f32>,
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    #[cfg(feature = "gpu")]
    #[arg(long)]
    gpu: bool,
}

/// A batch of transitions. Updates take turns over many, so that no branch can be memorised.
struct Transitions {
    floats: [Vec<f32>; 2],
    bytes: [Vec<u8>; 2],
    /// Whether a row of output is a value and then advantages.
    dueling: bool,
    /// The numbers of state that end a row of output, and the rows in each sequence, if there are any.
    state: usize,
    length: usize,
    actions: Vec<usize>,
    rewards: Vec<f32>,
}

impl Transitions {
    fn draw(graph: &Graph, [rows, length]: [usize; 2], frames: &[u8], rng: &mut Rng) -> Self {
        let mut floats: [Vec<_>; 2] =
            [(); 2].map(|()| (0..rows * graph.input_floats()).map(|_| rng.random()).collect());
        let state = graph.state().map_or(0, |cell| graph.nodes()[cell].shape.channels);
        for row in (0..rows).filter(|_| state > 0) {
            floats[0][(row + 1) * graph.input_floats() - 1] = f32::from(row % length > 0);
        }
        let bytes = if frames.is_empty() {
            [(); 2].map(|()| (0..rows * graph.input_bytes()).map(|_| rng.random()).collect())
        } else {
            let starts: Vec<_> =
                (0..rows).map(|_| rng.random_range(0..frames.len() / FRAME - 4)).collect();
            let stack = |start: usize| &frames[start * FRAME..][..4 * FRAME];
            [0, 1].map(|later| {
                starts.iter().flat_map(|start| stack(start + later)).copied().collect()
            })
        };
        let dueling = graph.outputs().len() == 2;
        let actions = (0..rows)
            .map(|_| rng.random_range(usize::from(dueling)..graph.output_width() - state))
            .collect();
        Self {
            floats,
            bytes,
            dueling,
            state,
            length,
            actions,
            rewards: (0..rows).map(|_| rng.random()).collect(),
        }
    }

    fn inputs(&self, later: usize) -> Inputs<'_> {
        Inputs {
            rows: self.actions.len(),
            floats: &self.floats[later],
            bytes: &self.bytes[later],
            codes: &[],
        }
    }

    fn batch(&self, double: bool) -> Batch<'_> {
        Batch {
            learned: self.inputs(0),
            online: (double && self.state == 0).then(|| self.inputs(1)),
            target: Some(self.inputs(usize::from(self.state == 0))),
        }
    }

    fn huber(&self, outputs: Outputs, gradient: &mut [f32]) -> bool {
        let (rows, first) = (self.actions.len(), usize::from(self.dueling));
        let (whole, ahead) = (gradient.len() / rows, usize::from(self.state > 0));
        // In a sequence the next observation is the next row, so the last row is not learned from.
        let (width, online) = (whole - self.state, [outputs.online, outputs.learned][ahead]);
        let value = |row: &[f32], action: usize| match self.dueling {
            true => row[0] + row[action] - row[1..].iter().sum::<f32>() / (width - 1) as f32,
            false => row[action],
        };
        for i in (0..rows).filter(|i| i % self.length + ahead < self.length) {
            let [own, later] = [i, i + ahead].map(|row| row * whole..row * whole + width);
            let (now, next) = (&outputs.learned[own.clone()], &outputs.target[later.clone()]);
            let (choosing, gradient) = (online.get(later).unwrap_or(next), &mut gradient[own]);
            let top = choosing[first..].iter().copied().fold(f32::MIN, f32::max);
            let best = match online.is_empty() && !self.dueling {
                true => top,
                false => {
                    value(next, choosing.iter().rposition(|&output| output == top).unwrap_or(first))
                }
            };
            let error = value(now, self.actions[i]) - (self.rewards[i] + DISCOUNT * best);
            let slope = error.clamp(-1.0, 1.0) / rows as f32;
            if self.dueling {
                gradient.fill(-slope / (width - 1) as f32);
                gradient[0] = slope;
            }
            gradient[self.actions[i]] += slope;
        }
        true
    }
}

/// Warms up, then gives the microseconds that a call takes, on each of `samples` in turn.
fn time(seconds: f64, samples: &[Transitions], mut call: impl FnMut(&Transitions)) -> f64 {
    call(&samples[0]);
    let mut repeat = |seconds: f64| {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed().as_secs_f64() < seconds {
            let until = calls + calls / 16 + 1;
            (calls..until).for_each(|i| call(&samples[i % samples.len()]));
            calls = until;
        }
        start.elapsed().as_secs_f64() * 1e6 / calls as f64
    };
    repeat(seconds / 4.0);
    repeat(seconds)
}

fn report(device: &str, update: f64, forward: f64) {
    let result = serde_json::json!({
        "device": device,
        "microseconds_per_update": update,
        "microseconds_per_forward": forward,
    });
    println!("{result}");
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Arguments::parse();
    let architecture: Architecture = serde_json::from_str(&arguments.architecture)?;
    architecture.check()?;
    let graph = architecture.graph();
    let frames = arguments.frames.as_ref().map(std::fs::read).transpose()?;
    let fits = |frames: &Vec<u8>| frames.len() >= 5 * FRAME && graph.input_bytes() == 4 * FRAME;
    if !frames.as_ref().is_none_or(fits) {
        return Err("--frames needs a network for four frames, and a file of five or more".into());
    }
    if !arguments.batch.is_multiple_of(arguments.length) {
        return Err("--batch must be a multiple of --length".into());
    }
    let (frames, rng) = (frames.unwrap_or_default(), &mut Rng::seed_from_u64(0));
    let parameters = graph.initialise(Init::FanIn, rng);
    let Arguments { max_grad_norm, threads, double, tau, seconds, .. } = arguments;
    let optimizer = Optimizer::Adam { epsilon: 1e-8 };
    let precision = if arguments.f32 { Precision::F32 } else { Precision::Auto };
    let training =
        Training { max_grad_norm, target: true, precision, threads, ..Training::new(optimizer) };
    let [batches, singles]: [Vec<_>; 2] = [(32, arguments.batch), (256, 1)].map(|(count, rows)| {
        (0..count)
            .map(|_| {
                Transitions::draw(&graph, [rows, arguments.length].map(usize::from), &frames, rng)
            })
            .collect()
    });
    let mut out = vec![0.0; graph.output_width()];

    #[cfg(feature = "gpu")]
    if arguments.gpu {
        let mut learner = swiftq_gpu::GpuLearner::new(&graph, training, &parameters)?;
        let update = time(seconds, &batches, |sample| {
            let norm =
                learner.fit(sample.batch(double), RATE, &mut |out, slope| sample.huber(out, slope));
            norm.expect("the GPU failed").expect("the network diverged");
        });
        let forward = time(0.25, &singles, |sample| {
            learner.predict(sample.inputs(0), 0, &mut out).expect("the GPU failed");
        });
        let software = if learner.adapter().software { ", a software adapter" } else { "" };
        report(&format!("{}{software}", learner.adapter().name), update, forward);
        return Ok(());
    }
    let mut learner = Learner::new(&graph, training, &parameters);
    let update = time(seconds, &batches, |sample| {
        let norm =
            learner.fit(sample.batch(double), RATE, &mut |out, slope| sample.huber(out, slope));
        norm.expect("the network diverged");
        tau.into_iter().for_each(|tau| learner.blend_target(tau));
    });
    let forward =
        time(0.25, &singles, |sample| learner.predict(sample.inputs(0), 0, black_box(&mut out)));
    report("CPU", update, forward);
    Ok(())
}
