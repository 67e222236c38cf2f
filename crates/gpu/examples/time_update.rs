//! Times DQN's update and a one-row prediction, and prints them as JSON for `benchmarks/gpu.py`.
//!
//! Usage: `time_update ARCHITECTURE_JSON BATCH_SIZE [MAX_GRAD_NORM]`

use std::error::Error;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use swiftq_nn::{Architecture, Batch, Init, Inputs, Optimizer, Outputs, Training};

const RATE: f32 = 1e-4;
const DISCOUNT: f32 = 0.99;

/// Microseconds per call of `work`, over two seconds after a warm-up.
fn time(mut work: impl FnMut() -> Result<(), swiftq_gpu::Error>) -> Result<f64, Box<dyn Error>> {
    work()?;
    let mut mean = 0.0;
    for span in [Duration::from_millis(500), Duration::from_secs(2)] {
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed() < span {
            work()?;
            calls += 1.0;
        }
        mean = start.elapsed().as_secs_f64() * 1e6 / calls;
    }
    Ok(mean)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [architecture, rows, max_grad_norm @ ..] = &arguments[..] else {
        return Err("usage: time_update ARCHITECTURE_JSON BATCH_SIZE [MAX_GRAD_NORM]".into());
    };
    let (architecture, rows): (Architecture, usize) =
        (serde_json::from_str(architecture)?, rows.parse()?);
    architecture.check()?;
    let training = Training {
        optimizer: Optimizer::Adam { epsilon: 1e-8 },
        max_grad_norm: max_grad_norm.first().map(|norm| norm.parse()).transpose()?,
        target: true,
        noise_seed: 0,
        threads: 1,
    };

    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let parameters = architecture.initialise(Init::FanIn, rng);
    let (row_floats, row_bytes) = (architecture.input_floats(), architecture.input_bytes());
    let floats: Vec<f32> = rng.random_iter().take(2 * rows * row_floats).collect();
    let bytes: Vec<u8> = rng.random_iter().take(2 * rows * row_bytes).collect();
    let inputs = |first: usize, rows: usize| Inputs {
        rows,
        floats: &floats[first * row_floats..][..rows * row_floats],
        bytes: &bytes[first * row_bytes..][..rows * row_bytes],
    };
    let batch = Batch { learned: inputs(0, rows), online: None, target: Some(inputs(rows, rows)) };

    let width = architecture.output_width();
    let taken: Vec<(usize, f32)> =
        (0..rows).map(|_| (rng.random_range(0..width), rng.random())).collect();
    let mut huber = |outputs: Outputs, gradient: &mut [f32]| {
        for (row, (next, &(action, reward))) in outputs.target.chunks(width).zip(&taken).enumerate()
        {
            let target = reward + DISCOUNT * next.iter().copied().fold(f32::MIN, f32::max);
            let at = row * width + action;
            gradient[at] = (outputs.learned[at] - target).clamp(-1.0, 1.0) / rows as f32;
        }
        true
    };

    let mut q = vec![0.0; width];
    let mut learner = swiftq_gpu::Learner::new(&architecture, training, &parameters)?;
    let update = time(|| learner.fit(batch, RATE, &mut huber).map(drop))?;
    let predict = time(|| learner.predict(inputs(0, 1), &mut q))?;
    let result = serde_json::json!({
        "adapter": learner.adapter().name,
    "software": learner.adapter().software,
        "microseconds_per_update": update,
        "microseconds_per_forward": predict,
    });
    println!("{result}");
    Ok(())
}
