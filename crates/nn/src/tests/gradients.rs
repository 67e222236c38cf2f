//! Outputs against the naive twin, and gradients against its finite differences.

use fearless_simd::Level;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::cases::{self, Random, Rows, assert_close};
use super::twin::Twin;
use crate::cpu::division::{Division, Split};
use crate::cpu::lowering::lower;
use crate::cpu::ops::patches::{Patches, Window};
use crate::{
    Architecture, Batch, Conv, Draw, Graph, Image, Learner, Network, Optimizer, Part, Pixels,
    Precision, Scratch, noise,
};

fn twin<'a>(graph: &'a Graph, parameters: &[f32], draw: Option<Draw>) -> Twin<'a> {
    let mut factors = Vec::new();
    if let Some(draw) = draw {
        noise(graph, 7, draw, &mut factors);
    }
    Twin { graph, parameters: parameters.iter().map(|&p| p.into()).collect(), noise: factors }
}

/// For each tensor, a random direction within it and the loss's slope along that direction.
fn slopes(
    rng: &mut Random,
    twin: &mut Twin,
    rows: &Rows,
    weights: &[f32],
) -> Vec<(usize, Vec<f64>, f64)> {
    let loss = |twin: &Twin| -> f64 {
        twin.predict(rows.inputs()).iter().zip(weights).map(|(out, &w)| out * f64::from(w)).sum()
    };
    let (here, step) = (loss(twin), 1e-9);
    let slopes = twin.graph.tensors().map(|tensor| {
        let direction: Vec<f64> =
            tensor.range.clone().map(|_| rng.random_range(-1.0..1.0)).collect();
        let saved = twin.parameters.clone();
        tensor.range.clone().zip(&direction).for_each(|(i, d)| twin.parameters[i] += step * d);
        let slope = (loss(twin) - here) / step;
        twin.parameters = saved;
        (tensor.range.start, direction, slope)
    });
    slopes.collect()
}

fn check(seed: u64, graph: &Graph, row_counts: &[usize], scratch: &mut Scratch) {
    let rng = &mut cases::random(seed);
    let [online, target] = [(); 2].map(|()| cases::parameters(rng, graph));
    let counts = [(); 3].map(|()| *row_counts.choose(rng).unwrap());
    let rows = counts.map(|count| Rows::new(rng, graph, count));
    let [learned, other, later] = [0, 1, 2].map(|i| rows[i].inputs());
    let mut weights: Vec<f32> =
        (0..counts[0] * graph.output_width()).map(|_| rng.random_range(-1.0..1.0)).collect();
    let state = graph.state().map_or(0, |cell| graph.nodes()[cell].shape.channels);
    weights
        .chunks_mut(graph.output_width())
        .for_each(|row| row.iter_mut().rev().take(state).for_each(|weight| *weight = 0.0));

    let mut out = vec![0.0; weights.len()];
    Network::new(graph, &online).predict(learned, scratch, &mut out);
    assert_close(&out, &twin(graph, &online, None).predict(learned), 1e-3, &(seed, graph));

    let [mut noisy, choosing, valuing] =
        [0, 1, 2].map(|pass| twin(graph, [&online, &target][pass / 2], Some(Draw::Pass(pass, 0))));
    let truth = [noisy.predict(learned), choosing.predict(other), valuing.predict(later)];
    let mut acting = Vec::new();
    for row in 0..counts[0] {
        twin(graph, &online, Some(Draw::Action(5 + row as u64))).add_row(learned, row, &mut acting);
    }
    let slopes = slopes(rng, &mut noisy, &rows[0], &weights);
    for level in cases::levels() {
        let context = (seed, level, counts, graph);
        let training = cases::training(Optimizer::Adam { epsilon: 1e-8 }, 1);
        let mut learner = Learner::with_level(graph, training, &online, level);
        learner.write(Part::Target, &target);
        learner.predict(learned, 5, &mut out);
        assert_close(&out, &acting, 1e-3, &context);
        let batch = Batch { learned, online: Some(other), target: Some(later) };
        let norm = learner.fit(batch, 0.1, &mut |outputs, gradient| {
            assert!(!noisy.noise.is_empty() || outputs.learned == out, "{context:?}");
            for (ours, truth) in
                [outputs.learned, outputs.online, outputs.target].iter().zip(&truth)
            {
                assert_close(ours, truth, 1e-3, &context);
            }
            gradient.copy_from_slice(&weights);
            true
        });
        // Adam's first moment starts as a tenth of the gradient.
        let mut gradient: Vec<f64> =
            learner.read(Part::FirstMoment).iter().map(|&m| 10.0 * f64::from(m)).collect();
        // A table has none, but its second starts as a thousandth of the square.
        let (second, moved) = (learner.read(Part::SecondMoment), learner.read(Part::Online));
        for i in graph.table().map_or(0..0, |table| table.range.clone()) {
            gradient[i] = f64::from((1000.0 * second[i]).sqrt().copysign(online[i] - moved[i]));
        }
        let length = |values: &[f64]| values.iter().map(|g| g * g).sum::<f64>().sqrt();
        assert_close(&[norm.unwrap()], &[length(&gradient)], 1e-4, &context);
        for (start, direction, slope) in &slopes {
            let gradient = &gradient[*start..][..direction.len()];
            let ours: f64 = gradient.iter().zip(direction).map(|(g, d)| g * d).sum();
            let close = (ours - slope).abs() <= 1e-3 * (0.1 + length(gradient));
            assert!(close, "the slope at {start} is {ours}, not {slope}, for {context:?}");
        }
    }
}

#[test]
fn dense_networks_match_the_twin() {
    let (rng, scratch) = (&mut cases::random(0), &mut Scratch::default());
    for seed in 0..80 {
        check(seed, &cases::graph(rng, 0), &[1, 2, 3, 7, 32, 70], scratch);
    }
}

#[test]
fn batches_that_are_summed_by_chunks_match_the_twin() {
    let plain = cases::dense(9, &[130, 100], &[1, 4]);
    let full =
        Architecture { layer_norm: true, noisy: true, shared_output_bias: true, ..plain.clone() };
    for (seed, graph, rows, chunks) in [(0, plain.graph(), 251, 2), (1, full.graph(), 391, 6)] {
        assert_eq!(
            Division::new(&lower(&graph, Level::new(), Precision::F32), [rows; 3], 1).split,
            Split::Chunks(chunks)
        );
        check(seed, &graph, &[rows], &mut Scratch::default());
    }
}

#[test]
fn sequences_match_the_twin() {
    let (rng, scratch) = (&mut cases::random(2), &mut Scratch::default());
    for seed in 0..24 {
        let graph = cases::recurrent(rng, usize::from(seed % 4 == 0));
        check(seed, &graph, if seed % 4 == 1 { &[140] } else { &[1, 2, 7, 33] }, scratch);
    }
}

#[test]
fn convolutions_match_the_twin() {
    let (rng, scratch) = (&mut cases::random(1), &mut Scratch::default());
    for seed in 0..120 {
        let images = if seed % 3 == 0 { 2 } else { 1 };
        check(seed, &cases::graph(rng, images), &[1, 2, 5, 13, 37], scratch);
    }
}

#[test]
fn graphs_of_every_form_match_the_twin() {
    for seed in 0..60 {
        let graph = super::graphs::tangle(&mut cases::random(seed));
        check(seed, &graph, &[1, 3, 9, 40], &mut Scratch::default());
    }
}

#[test]
fn the_plain_shape_keeps_the_names_and_order_of_its_tensors() {
    let convs = vec![Conv { channels: 3, kernel: [2; 2], stride: [1; 2], padding: [0; 2] }];
    let images = vec![Image { shape: [1, 2, 3], pixels: Pixels::Floats, convs }];
    let graph = Architecture { images, ..cases::dense(1, &[4], &[1, 5]) }.graph();
    let weights = graph
        .tensors()
        .step_by(2)
        .map(|tensor| (&*tensor.name, &tensor.shape[..], tensor.range.start));
    let expected: [(_, &[usize], _); 4] = [
        ("image0.conv0.weight", &[3, 1, 2, 2], 0),
        ("dense0.weight", &[4, 7], 15),
        ("output0.weight", &[1, 2], 47),
        ("output1.weight", &[5, 2], 50),
    ];
    assert_eq!(weights.collect::<Vec<_>>(), expected);
}

#[test]
fn wide_images_with_repeated_patches_match_the_twin() {
    let conv = |channels, side, stride| Conv {
        channels,
        kernel: [side; 2],
        stride: [stride; 2],
        padding: [0; 2],
    };
    let convs = vec![conv(32, 8, 4), conv(16, 2, 2), conv(16, 2, 1)];
    let image = Image { shape: [2, 20, 84], pixels: Pixels::Bytes(1.0 / 255.0), convs };
    for seed in 0..8 {
        let (images, layer_norm) = (vec![image.clone()], seed % 2 == 0);
        let graph = Architecture { images, layer_norm, ..cases::dense(0, &[8], &[3]) }.graph();
        check(seed, &graph, &[9, 12], &mut Scratch::default());
    }
}

#[test]
fn equal_patches_are_kept_once() {
    // Windows of two pixels: (1, 2), (1, 2), (3, 4), then (3, 4), (1, 2), (1, 9).
    let conv = Conv { channels: 1, kernel: [1, 2], stride: [1, 2], padding: [0; 2] };
    let (window, mut patches) = (Window::new([1, 1, 6], 1, &conv, true), Patches::default());
    patches.find(Level::new(), &window, [1, 2, 1, 2, 3, 4, 3, 4, 1, 2, 1, 9].chunks(6));
    assert_eq!((patches.numbers, patches.origins), (vec![1, 1, 2, 2, 1, 3], vec![0, 4, 10]));
}

#[test]
fn bfloat16_gives_nearly_the_gradient_of_f32() {
    let mut gaps = Vec::new();
    for seed in 0..60 {
        let rng = &mut cases::random(seed);
        let graph = if seed % 2 == 0 { super::graphs::tangle(rng) } else { cases::graph(rng, 1) };
        let count = *[3, 33, 70].choose(rng).unwrap();
        let (parameters, rows) = (cases::parameters(rng, &graph), Rows::new(rng, &graph, count));
        let [exact, rounded] = [Precision::F32, Precision::Bf16].map(|precision| {
            let training = crate::Training {
                precision,
                ..cases::training(Optimizer::Adam { epsilon: 1e-8 }, 1)
            };
            let mut learner = Learner::new(&graph, training, &parameters);
            // The second update reads the weights that the first has rounded.
            for rate in [1e-4, 0.0] {
                learner.fit(
                    Batch { learned: rows.inputs(), online: None, target: None },
                    rate,
                    &mut |outputs, gradient| {
                        gradient
                            .iter_mut()
                            .zip(outputs.learned)
                            .for_each(|(slope, out)| *slope = out - 1.0);
                        true
                    },
                );
            }
            learner.read(Part::FirstMoment)
        });
        for range in graph.layers().map(|layer| layer.weight.range.clone()) {
            let (exact, rounded) = (&exact[range.clone()], &rounded[range]);
            let error: f32 = exact.iter().zip(rounded).map(|(a, b)| (a - b).powi(2)).sum();
            gaps.push((error / exact.iter().fold(1e-30, |sum, a| sum + a * a)).sqrt());
        }
    }
    gaps.sort_by(f32::total_cmp);
    // Rounding can move a unit across the corner of its ReLU, so a few are further off.
    let (median, worst) = (gaps[gaps.len() / 2], gaps[gaps.len() - 1]);
    assert!(median < 0.02 && worst < 0.3, "{gaps:?}");
    assert_eq!(median > 0.0, crate::has_bf16());
}
