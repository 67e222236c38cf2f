//! The GPU learner against the CPU's, and its errors.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use swiftq_nn::{
    Activation, Architecture, Conv, Embedding, Image, Init, Optimizer, Recurrence, Shape, Style,
};

use super::*;

#[path = "../../../nn/src/tests/graphs.rs"]
mod graphs;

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
        Conv { channels: rng.random_range(narrowest..12), kernel, stride, padding }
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

#[test]
fn sequences_match_the_cpu() {
    if skipped() {
        return;
    }
    for (seed, width, hidden) in [(0, 16, &[10][..]), (1, 48, &[21, 12])] {
        let recurrence = Some(Recurrence { width, cues: 3 });
        let plain = Architecture { recurrence, layer_norm: seed == 1, ..dense(5, hidden, &[1, 3]) };
        let mut twins = Twins::new(plain.graph(), ADAM, Random::seed_from_u64(seed));
        for step in 0..4 {
            twins.fit([60 - step, 3, 55], 1e-3);
            twins.compare(1e-3);
        }
        twins.predict(50);
    }
}

#[test]
fn random_networks_match_the_cpu_for_ten_steps() {
    if skipped() {
        return;
    }
    // A software adapter takes seconds to compile each network's shaders.
    let cases = if crate::adapters()[0].software { 8 } else { 40 };
    for case in 0..cases {
        let mut rng = Random::seed_from_u64(case);
        let training = Training {
            optimizer: OPTIMIZERS[(case + case / 8) as usize % 5],
            max_grad_norm: [None, Some(0.5), Some(1e4)][rng.random_range(0..3)],
            target: case % 7 != 3,
            ..ADAM
        };
        let mut twins = Twins::new(random_architecture(case, &mut rng), training, rng);
        for step in 0..10 {
            // The counts vary within one plan, and the larger ones leave stale rows behind.
            let learned = twins.rng.random_range(9..=16);
            let target = if training.target { twins.rng.random_range(8..=11) } else { 0 };
            let online = if training.target { step % 2 * 5 } else { 0 };
            twins.fit([learned, online, target], 1e-3);
            if step == 0 {
                // A first moment is now a multiple of the gradient.
                twins.compare(1e-4);
            }
            if training.target && step % 4 == 3 {
                let tau = if step == 3 { 0.3 } else { 1.0 };
                twins.gpu.blend_target(tau).unwrap();
                twins.cpu.blend_target(tau);
            }
        }
        twins.compare(1e-3);
    }
}

#[test]
fn graphs_of_every_form_match_the_cpu() {
    if skipped() {
        return;
    }
    for seed in 0..if crate::adapters()[0].software { 2 } else { 20 } {
        let mut rng = Random::seed_from_u64(seed);
        let mut twins = Twins::new(graphs::tangle(&mut rng), ADAM, rng);
        twins.predict(3);
        (0..2).for_each(|_| twins.fit([7, 3, 5], 1e-3));
        twins.compare(1e-3);
    }
}

#[test]
fn the_nature_network_has_the_cpus_gradient() {
    if skipped() {
        return;
    }
    let convs = [[32, 8, 4], [64, 4, 2], [64, 3, 1]].map(|[channels, kernel, stride]| Conv {
        channels,
        kernel: [kernel; 2],
        stride: [stride; 2],
        padding: [0; 2],
    });
    let image =
        Image { shape: [4, 84, 84], pixels: Pixels::Bytes(1.0 / 255.0), convs: convs.into() };
    let graph = Architecture { images: vec![image], ..dense(0, &[512], &[9]) }.graph();
    let mut twins = Twins::new(graph, ADAM, Random::seed_from_u64(0));
    twins.predict(1);
    // Among so many units some are always at a ReLU's corner, unless the biases keep them away.
    let mut parameters: Vec<f32> = twins.cpu.read(Part::Online).iter().map(|w| 0.1 * w).collect();
    for i in twins.graph.layers().flat_map(|layer| layer.bias.range.clone()) {
        parameters[i] = if i % 3 == 0 { -1.0 } else { 1.0 };
    }
    twins.gpu.write(Part::Online, &parameters).unwrap();
    twins.cpu.write(Part::Online, &parameters);
    twins.fit([32, 0, 32], 1e-4);
    twins.compare(1e-3);
}

#[test]
fn long_sums_and_wide_layers_match_the_cpu() {
    if skipped() {
        return;
    }
    let options =
        |plain| Architecture { layer_norm: true, noisy: true, shared_output_bias: true, ..plain };
    for (graph, rows) in [(dense(5, &[10], &[6, 1]), 3001), (dense(3, &[1030], &[2]), 1)] {
        let mut twins = Twins::new(options(graph).graph(), ADAM, Random::seed_from_u64(1));
        twins.fit([rows, 0, 1], 1e-3);
        twins.compare(1e-3);
        twins.predict(1);
    }
}

#[test]
fn predictions_take_any_count_of_rows() {
    if skipped() {
        return;
    }
    let mut twins = Twins::new(dense(3, &[5], &[2]).graph(), ADAM, Random::seed_from_u64(2));
    for rows in [0, 1, 2 * PIECE_ROWS + 1] {
        twins.predict(rows);
    }
}

#[test]
fn a_restored_learner_continues_bit_for_bit() {
    if skipped() {
        return;
    }
    let rng = &mut Random::seed_from_u64(3);
    let graph = random_architecture(7, rng);
    let [mut first, mut second] =
        [(); 2].map(|()| GpuLearner::new(&graph, ADAM, &weights(&graph, rng)).unwrap());
    let mut squared = |outputs: Outputs, gradient: &mut [f32]| {
        gradient.copy_from_slice(outputs.learned);
        true
    };
    first.fit(Data::draw(&graph, 16, rng).batch(), 1e-2, &mut squared).unwrap();
    for part in ADAM.parts() {
        second.write(part, &first.read(part).unwrap()).unwrap();
    }
    second.set_updates(first.updates());
    for _ in 0..3 {
        let data = Data::draw(&graph, 11, rng);
        first.fit(data.batch(), 1e-2, &mut squared).unwrap();
        second.fit(data.batch(), 1e-2, &mut squared).unwrap();
    }
    for part in ADAM.parts() {
        assert_eq!(first.read(part), second.read(part));
    }
}

fn small_twins() -> (Twins, Data) {
    let mut twins = Twins::new(dense(3, &[5], &[2]).graph(), ADAM, Random::seed_from_u64(4));
    let data = Data::draw(&twins.graph, 4, &mut twins.rng);
    (twins, data)
}

fn fill(delta: f32, go_on: bool) -> impl FnMut(Outputs, &mut [f32]) -> bool {
    move |_, gradient| {
        gradient.fill(delta);
        go_on
    }
}

#[test]
fn abandoned_and_overflowing_updates_change_nothing() {
    if skipped() {
        return;
    }
    let (mut twins, data) = small_twins();
    twins.fit([4, 0, 0], 1e-2);
    let state =
        |gpu: &GpuLearner| ADAM.parts().iter().map(|&part| gpu.read(part)).collect::<Vec<_>>();
    let before = state(&twins.gpu);
    assert_eq!(twins.gpu.fit(data.batch(), 1e-2, &mut fill(1.0, false)), Ok(None));
    assert_eq!(twins.gpu.fit(data.batch(), 1e-2, &mut fill(f32::NAN, true)), Ok(None));
    assert_eq!((twins.gpu.updates(), state(&twins.gpu)), (1, before.clone()));

    twins.gpu.fit(data.batch(), 1e-2, &mut fill(f32::MAX, true)).unwrap();
    assert_eq!(state(&twins.gpu), before);
    let norm = twins.gpu.fit(data.batch(), 1e-2, &mut fill(1.0, true)).unwrap().unwrap();
    assert!(!norm.is_finite());
    let after = twins.gpu.read(Part::Online).unwrap();
    assert!(after.iter().all(|weight| weight.is_finite()) && Ok(after) != before[0]);
}

#[test]
fn a_nan_input_reaches_the_outputs_of_its_own_row() {
    if skipped() {
        return;
    }
    let (mut twins, mut data) = small_twins();
    data.floats[3] = f32::NAN;
    let mut out = [0.0; 8];
    twins.gpu.predict(data.inputs(), 3, &mut out).unwrap();
    assert_eq!(out.map(f32::is_nan), [false, false, true, true, false, false, false, false]);
}

#[test]
fn wrong_arguments_are_errors() {
    if skipped() {
        return;
    }
    let (Twins { graph, cpu, .. }, data) = small_twins();
    let training = Training { optimizer: Optimizer::Sgd, target: false, ..ADAM };
    let mut gpu = GpuLearner::new(&graph, training, &cpu.read(Part::Online)).unwrap();
    let with_target = Batch { target: Some(data.inputs()), ..data.batch() };
    let empty = Data { rows: 0, floats: Vec::new(), bytes: Vec::new(), codes: Vec::new() };
    let errors = [
        (GpuLearner::new(&graph, training, &[0.0]).err(), "needs 32 parameters, not 1"),
        (gpu.predict(data.inputs(), 3, &mut [0.0]).err(), "needs 8 outputs, not 1"),
        (gpu.predict(Inputs { rows: 5, ..data.inputs() }, 0, &mut []).err(), "15 input floats"),
        (gpu.fit(with_target, 0.1, &mut fill(1.0, true)).err(), "no Target"),
        (gpu.fit(empty.batch(), 0.1, &mut fill(1.0, true)).err(), "at least one row"),
        (gpu.blend_target(1.0).err(), "no Target"),
        (gpu.read(Part::FirstMoment).err(), "no FirstMoment"),
        (gpu.write(Part::Online, &[0.0]).err(), "needs 32 parameters"),
    ];
    for (error, expected) in errors {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_batch_past_the_limits_is_refused_and_the_learner_goes_on() {
    if skipped() {
        return;
    }
    let mut twins = Twins::new(dense(1, &[1 << 14], &[1]).graph(), ADAM, Random::seed_from_u64(5));
    let data = Data::draw(&twins.graph, 1 << 16, &mut twins.rng);
    let error = twins.gpu.fit(data.batch(), 0.1, &mut fill(1.0, true)).unwrap_err();
    assert!(matches!(error, GpuError::TooLarge { what: "activations of a batch", .. }), "{error}");
    twins.fit([2, 0, 0], 1e-3);
    twins.compare(1e-3);
}

#[test]
fn a_lost_device_fails_every_call() {
    if skipped() {
        return;
    }
    let (Twins { mut gpu, cpu, .. }, data) = small_twins();
    let device = gpu.gpu.device.clone();
    let during_update = gpu.fit(data.batch(), 0.1, &mut |_, _| {
        device.destroy();
        true
    });
    let errors = [
        during_update.err(),
        gpu.predict(data.inputs(), 3, &mut [0.0; 8]).err(),
        gpu.fit(data.batch(), 0.1, &mut fill(1.0, true)).err(),
        gpu.blend_target(0.5).err(),
        gpu.read(Part::Online).err(),
        gpu.write(Part::Online, &cpu.read(Part::Online)).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(GpuError::Lost(_)))), "{errors:?}");
}

#[test]
fn a_machine_without_a_gpu_gets_an_error() {
    // This crate is built without the browser's backend, so asking for it hides every adapter.
    if std::env::var("WGPU_BACKEND").as_deref() == Ok("webgpu") {
        let learner = GpuLearner::new(&dense(1, &[], &[1]).graph(), ADAM, &[0.0; 2]);
        assert_eq!((crate::adapters(), learner.err()), (Vec::new(), Some(GpuError::NoAdapter)));
        return;
    }
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_machine_without_a_gpu_gets_an_error")
        .env("WGPU_BACKEND", "webgpu")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn a_learner_moves_between_threads_in_the_middle_of_its_work() {
    if skipped() {
        return;
    }
    let (mut twins, _) = small_twins();
    twins.fit([4, 0, 0], 1e-2);
    let moved = std::thread::spawn(move || {
        twins.fit([4, 0, 0], 1e-2);
        twins.compare(1e-3);
    });
    moved.join().unwrap();
}
