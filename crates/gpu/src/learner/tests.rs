//! Random networks and data, and a GPU learner with its twin on the CPU, for the tests below this.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use swiftq_nn::{
    Activation, Architecture, Conv, Embedding, Image, Init, Optimizer, Recurrence, Shape, Style,
};

use super::*;

mod failures;
#[path = "../../../nn/src/tests/graphs.rs"]
mod graphs;
mod parity;

const OPTIMIZERS: [Optimizer; 5] = [
    Optimizer::Sgd,
    Optimizer::Adam { epsilon: 1e-3 },
    Optimizer::RAdam { epsilon: 1e-3 },
    Optimizer::RmsProp { decay: 0.9, epsilon: 1e-3 },
    Optimizer::CentredRmsProp { decay: 0.95, epsilon: 1e-2 },
];

const ADAM: Training =
    Training { target: true, soft_target: true, noise_seed: 7, ..Training::new(OPTIMIZERS[1]) };

/// Whether the machine has no GPU, which is a failure when `SWIFTQ_REQUIRE_GPU` is set.
fn skipped() -> bool {
    if !crate::adapters().is_empty() {
        return false;
    }
    assert!(std::env::var_os("SWIFTQ_REQUIRE_GPU").is_none(), "{}", GpuError::NoAdapter);
    // Unlike eprintln, this is not hidden by the test harness.
    let reason = format!("skipped: {}\n", GpuError::NoAdapter);
    std::io::Write::write_all(&mut std::io::stderr(), reason.as_bytes()).unwrap();
    true
}

struct Data {
    rows: usize,
    floats: Vec<f32>,
    bytes: Vec<u8>,
    codes: Vec<u32>,
}

impl Data {
    fn draw(graph: &Graph, rows: usize, rng: &mut Random) -> Self {
        let mut floats = uniform(rows * graph.input_floats(), rng);
        graphs::link(graph, &mut floats, rng);
        let bytes = rng.random_iter().take(rows * graph.input_bytes()).collect();
        let code = |_| rng.random_range(0..graph.table().unwrap().shape[0] as u32);
        Self { rows, floats, bytes, codes: (0..rows * graph.input_codes()).map(code).collect() }
    }

    fn inputs(&self) -> Inputs<'_> {
        Inputs { rows: self.rows, floats: &self.floats, bytes: &self.bytes, codes: &self.codes }
    }

    fn batch(&self) -> Batch<'_> {
        Batch { learned: self.inputs(), online: None, target: None }
    }
}

fn uniform(count: usize, rng: &mut Random) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Initial weights, disturbed so that no two gains, shifts or noise scales are alike.
fn weights(graph: &Graph, rng: &mut Random) -> Vec<f32> {
    let initial = graph.initialise(Init::FanIn, rng).into_iter();
    let shaken = initial.zip(uniform(graph.parameters(), rng));
    shaken.map(|(value, shake)| value * (1.5 + 0.5 * shake) + 0.01 * shake).collect()
}

fn dense(features: usize, hidden: &[usize], outputs: &[usize]) -> Architecture {
    Architecture {
        features,
        hidden: hidden.into(),
        outputs: outputs.into(),
        ..Architecture::default()
    }
}

fn random_image(narrowest: usize, rng: &mut Random) -> Image {
    let pixels = if rng.random() { Pixels::Bytes(1.0 / 255.0) } else { Pixels::Floats };
    let shape = [rng.random_range(1..7), rng.random_range(3..14), rng.random_range(3..14)];
    let convs = (0..rng.random_range(1..4)).map(|_| {
        let kernel = [(); 2].map(|()| rng.random_range(1..5));
        let stride = [(); 2].map(|()| rng.random_range(1..4));
        let padding = kernel.map(|side| rng.random_range(0..side));
        let channels = if rng.random_bool(0.3) { 0 } else { rng.random_range(narrowest..12) };
        Conv { channels, kernel, stride, padding }
    });
    Image { shape, pixels, convs: convs.collect() }
}

/// `case` chooses the options, so that eight cases have every combination of the three flags.
fn random_architecture(case: u64, rng: &mut Random) -> Graph {
    // LayerNorm over very few units magnifies rounding from one step to the next.
    let narrowest = if case & 1 != 0 { 6 } else { 1 };
    loop {
        let groups = 1 + (case + case / 3) as usize % 3;
        let layers = if case % 5 < 3 { rng.random_range(1..3) } else { 0 };
        let plain = Architecture {
            images: (0..case % 3).map(|_| random_image(narrowest, rng)).collect(),
            sets: Vec::new(),
            embedding: (case % 4 == 2).then_some(Embedding { codes: 2, rows: 600, width: 5 }),
            features: rng.random_range(0..3) * rng.random_range(1..12),
            hidden: (0..layers).map(|_| groups * rng.random_range(narrowest..24)).collect(),
            recurrence: None,
            outputs: (0..groups).map(|_| rng.random_range(1..11)).collect(),
            layer_norm: case & 1 != 0,
            noisy: case & 2 != 0,
            shared_output_bias: case & 4 != 0,
        };
        if plain.check().is_ok() {
            return plain.graph();
        }
    }
}

/// The first place where two arrays differ by over `tolerance` times the second's largest value.
fn first_difference(left: &[f32], right: &[f32], tolerance: f32) -> Option<usize> {
    let scale = right.iter().fold(1e-6, |scale: f32, value| scale.max(value.abs()));
    let mut gaps = left.iter().zip(right).map(|(left, right)| (left - right).abs());
    gaps.position(|gap| gap.is_nan() || gap > tolerance * scale)
}

#[track_caller]
fn assert_close(gpu: &[f32], cpu: &[f32], tolerance: f32, what: &str) {
    assert_eq!(gpu.len(), cpu.len(), "{what}");
    if let Some(i) = first_difference(gpu, cpu, tolerance) {
        panic!("{what}[{i}]: {} on the GPU and {} on the CPU", gpu[i], cpu[i]);
    }
}

/// A GPU learner and a CPU learner that are given the same work.
struct Twins {
    graph: Graph,
    training: Training,
    gpu: GpuLearner,
    cpu: swiftq_nn::Learner,
    last_norm: f32,
    rng: Random,
}

impl Twins {
    fn new(graph: Graph, training: Training, mut rng: Random) -> Self {
        println!("{graph:?}\n{training:?}");
        let parameters = weights(&graph, &mut rng);
        let mut gpu = GpuLearner::new(&graph, training, &parameters).unwrap();
        let mut cpu = swiftq_nn::Learner::new(&graph, training, &parameters);
        assert_eq!(gpu.read(Part::Online).unwrap(), parameters);
        if training.target {
            assert_eq!(gpu.read(Part::Target).unwrap(), parameters);
            let target = weights(&graph, &mut rng);
            gpu.write(Part::Target, &target).unwrap();
            cpu.write(Part::Target, &target);
        }
        Self { graph, training, gpu, cpu, last_norm: 0.0, rng }
    }

    fn predict(&mut self, rows: usize) {
        let data = Data::draw(&self.graph, rows, &mut self.rng);
        let mut gpu = vec![f32::NAN; rows * self.graph.output_width()];
        let mut cpu = gpu.clone();
        self.gpu.predict(data.inputs(), 3, &mut gpu).unwrap();
        self.cpu.predict(data.inputs(), 3, &mut cpu);
        assert_close(&gpu, &cpu, 1e-4, "prediction");
    }

    /// Whether the CPU's gradient for `data` stays put when its weights move by a few roundings.
    /// Where it does not, as at a ReLU's corner, two correct engines may disagree.
    fn is_steady(&mut self, data: &Data, deltas: &[f32]) -> bool {
        let shakes = uniform(self.graph.parameters(), &mut self.rng);
        let [up, down] = [1e-5, -1e-5].map(|size| {
            let shaken = self.cpu.read(Part::Online).into_iter().zip(&shakes);
            let shaken: Vec<f32> = shaken.map(|(w, shake)| w * (1.0 + size * shake)).collect();
            let mut probe = swiftq_nn::Learner::new(&self.graph, ADAM, &shaken);
            probe.set_updates(self.cpu.updates());
            probe.fit(data.batch(), 0.0, &mut |_, gradient| {
                gradient.copy_from_slice(deltas);
                true
            });
            probe.read(Part::FirstMoment)
        });
        self.graph.layers().all(|layer| {
            let range = &layer.weight.range;
            first_difference(&up[range.clone()], &down[range.clone()], 5e-4).is_none()
        })
    }

    fn fit(&mut self, rows: [usize; 3], rate: f32) {
        let deltas = uniform(rows[0] * self.graph.output_width(), &mut self.rng);
        let steady = (0..100).find_map(|_| {
            let data = rows.map(|rows| Data::draw(&self.graph, rows, &mut self.rng));
            self.is_steady(&data[0], &deltas).then_some(data)
        });
        let data = steady.expect("no batch has a steady gradient");
        let [online, target] = [1, 2].map(|i| (rows[i] > 0).then(|| data[i].inputs()));
        let batch = Batch { learned: data[0].inputs(), online, target };
        let mut seen = Vec::new();
        let mut loss = |outputs: Outputs, gradient: &mut [f32]| {
            assert!(gradient.iter().all(|&delta| delta == 0.0));
            seen.push([outputs.learned, outputs.online, outputs.target].map(<[f32]>::to_vec));
            gradient.copy_from_slice(&deltas);
            true
        };
        let norm = self.gpu.fit(batch, rate, &mut loss).unwrap().unwrap();
        assert_close(&[norm], &[self.last_norm], 1e-3, "previous norm");
        self.last_norm = self.cpu.fit(batch, rate, &mut loss).unwrap();
        for (i, what) in ["learned", "online", "target"].into_iter().enumerate() {
            assert_close(&seen[0][i], &seen[1][i], 1e-4, what);
        }
    }

    fn compare(&self, tolerance: f32) {
        assert_eq!(self.gpu.updates(), self.cpu.updates());
        for part in self.training.parts() {
            let (gpu, cpu) = (self.gpu.read(part).unwrap(), self.cpu.read(part));
            for tensor in self.graph.tensors() {
                let (range, what) = (tensor.range.clone(), format!("{part:?} {}", tensor.name));
                assert_close(&gpu[range.clone()], &cpu[range], tolerance, &what);
            }
        }
    }
}
