//! The GPU learner's outputs and steps, against the CPU's and against its own.

use super::*;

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
