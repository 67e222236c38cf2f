//! Seeded random networks and inputs.

use fearless_simd::Level;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    Architecture, Conv, Embedding, Graph, Image, Init, Inputs, Optimizer, Pixels, Recurrence,
    Training,
};

pub type Random = Xoshiro256PlusPlus;

pub fn random(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}

/// Every instruction set that this machine can run.
pub fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_avx512().map(Level::Avx512),
        best.as_avx2().map(Level::Avx2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_sse2().map(Level::Sse2),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    levels.into_iter().flatten().collect()
}

pub fn training(optimizer: Optimizer, threads: usize) -> Training {
    Training { target: true, soft_target: true, noise_seed: 7, threads, ..Training::new(optimizer) }
}

pub fn dense(features: usize, hidden: &[usize], outputs: &[usize]) -> Architecture {
    Architecture {
        features,
        hidden: hidden.to_vec(),
        outputs: outputs.to_vec(),
        ..Architecture::default()
    }
}

fn image(rng: &mut Random) -> Image {
    let conv = |rng: &mut Random| {
        let kernel = [rng.random_range(1..5), *[1, 2, 3, 4, 8, 9].choose(rng).unwrap()];
        Conv {
            channels: *[0, 0, 0, 3, 8, 16, 20, 32, 70, 130].choose(rng).unwrap(),
            kernel,
            stride: [rng.random_range(1..4), rng.random_range(1..5)],
            padding: kernel.map(|side| rng.random_range(0..side) * rng.random_range(0..2)),
        }
    };
    Image {
        shape: [rng.random_range(1..6), rng.random_range(1..10), rng.random_range(1..16)],
        pixels: if rng.random() { Pixels::Floats } else { Pixels::Bytes(1.0 / 255.0) },
        convs: (0..rng.random_range(1..4)).map(|_| conv(rng)).collect(),
    }
}

/// A plain network with this many images, and everything else drawn at random.
pub fn graph(rng: &mut Random, images: usize) -> Graph {
    with_cell(rng, images, None)
}

/// The same, with a recurrent cell.
pub fn recurrent(rng: &mut Random, images: usize) -> Graph {
    let cell = Recurrence { width: 16 * rng.random_range(1..6), cues: rng.random_range(1..5) };
    with_cell(rng, images, Some(cell))
}

fn with_cell(rng: &mut Random, images: usize, recurrence: Option<Recurrence>) -> Graph {
    let widths = [3, 6, 16, 20, 48, 66, 132, 270];
    loop {
        let plain = Architecture {
            images: (0..images).map(|_| image(rng)).collect(),
            sets: Vec::new(),
            embedding: rng.random_bool(0.3).then(|| Embedding {
                codes: rng.random_range(1..3),
                rows: 700,
                width: 20,
            }),
            features: *[0, 0, 1, 4, 17, 70, 300].choose(rng).unwrap(),
            hidden: (0..rng.random_range(0..3)).map(|_| *widths.choose(rng).unwrap()).collect(),
            recurrence,
            outputs: (0..rng.random_range(1..4))
                .map(|_| *[1, 2, 5, 18, 130].choose(rng).unwrap())
                .collect(),
            layer_norm: rng.random(),
            noisy: rng.random(),
            shared_output_bias: rng.random(),
        };
        if plain.check().is_ok() && plain.graph().parameters() < 100_000 {
            return plain.graph();
        }
    }
}

/// First weights, shaken so that no two gains or noise scales are alike.
pub fn parameters(rng: &mut Random, graph: &Graph) -> Vec<f32> {
    let mut parameters = graph.initialise(Init::FanIn, rng);
    for value in &mut parameters {
        *value = *value * rng.random_range(0.5..2.0) + rng.random_range(-0.01..0.01);
    }
    parameters
}

pub struct Rows {
    rows: usize,
    floats: Vec<f32>,
    bytes: Vec<u8>,
    codes: Vec<u32>,
}

impl Rows {
    /// Anything from noise to nearly equal rows on a blank background, as in a game.
    pub fn new(rng: &mut Random, graph: &Graph, rows: usize) -> Self {
        let [change, filled] = [(); 2].map(|()| *[0.01, 0.1, 1.0].choose(rng).unwrap());
        let mut draw = |width: usize| -> Vec<u8> {
            let mut or_noise =
                |chance, byte| if rng.random_bool(chance) { rng.random() } else { byte };
            let background: Vec<u8> = (0..width).map(|_| or_noise(filled, 0)).collect();
            (0..rows * width).map(|i| or_noise(change, background[i % width])).collect()
        };
        let floats = draw(graph.input_floats());
        let mut floats: Vec<_> =
            floats.into_iter().map(|byte| f32::from(byte as i8) / 100.0).collect();
        let (bytes, codes) = (draw(graph.input_bytes()), draw(graph.input_codes()));
        let codes = codes
            .into_iter()
            .map(|byte| 7 * u32::from(byte) % graph.table().unwrap().shape[0] as u32)
            .collect();
        super::graphs::link(graph, &mut floats, rng);
        Self { rows, floats, bytes, codes }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { rows: self.rows, floats: &self.floats, bytes: &self.bytes, codes: &self.codes }
    }
}

#[track_caller]
pub fn assert_close(ours: &[f32], truth: &[f64], tolerance: f64, context: &dyn std::fmt::Debug) {
    assert_eq!(ours.len(), truth.len());
    for (i, (&ours, truth)) in ours.iter().zip(truth).enumerate() {
        let close = (f64::from(ours) - truth).abs() <= tolerance * (1.0 + truth.abs());
        assert!(close, "element {i} is {ours}, not {truth}, for {context:?}");
    }
}
