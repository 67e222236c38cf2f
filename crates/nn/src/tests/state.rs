//! What a learner's results may and may not depend on.

use super::cases::{self, Rows};
use crate::cpu::pool::ThreadPool;
use crate::cpu::tuner::{ThreadTuner, Threading};
use crate::{
    Architecture, Batch, Conv, Draw, Graph, Image, Inputs, Learner, Network, Optimizer, Part,
    Pixels, Precision, Scratch, Training, noise,
};

const ADAM: Optimizer = Optimizer::Adam { epsilon: 1e-8 };

/// Networks with enough work for three threads.
fn large() -> [Graph; 3] {
    let conv = |channels, side, stride| Conv {
        channels,
        kernel: [side; 2],
        stride: [stride; 2],
        padding: [1; 2],
    };
    let image = Image {
        shape: [4, 36, 36],
        pixels: Pixels::Bytes(0.01),
        convs: vec![conv(32, 8, 4), conv(24, 3, 1)],
    };
    let plain = Architecture { noisy: true, ..cases::dense(8, &[256, 200], &[1, 4]) };
    [
        Architecture { images: vec![image], layer_norm: true, ..cases::dense(3, &[200], &[6]) },
        Architecture {
            layer_norm: true,
            noisy: true,
            shared_output_bias: true,
            ..cases::dense(2500, &[40, 64], &[1, 4])
        },
        plain,
    ]
    .map(|plain| plain.graph())
}

/// Predicts, updates and blends, and returns the predictions and the norm.
fn advance(learner: &mut Learner, graph: &Graph) -> Vec<f32> {
    let (rng, step) = (&mut cases::random(learner.updates()), learner.updates() as usize);
    let rows = [0, 1, 2].map(|pass| Rows::new(rng, graph, [37, 1, 270, 7][(step + pass) % 4]));
    let [learned, online, target] = [0, 1, 2].map(|pass| rows[pass].inputs());
    let mut out = vec![0.0; target.rows * graph.output_width()];
    learner.predict(target, step as u64, &mut out);
    let batch = Batch { learned, online: (step % 2 == 0).then_some(online), target: Some(target) };
    let norm = learner.fit(batch, 1e-3, &mut |outputs, gradient| {
        let targets = outputs.online.iter().chain(outputs.target).cycle();
        for ((gradient, value), target) in gradient.iter_mut().zip(outputs.learned).zip(targets) {
            *gradient = value - target - 1.0;
        }
        true
    });
    learner.blend_target(0.1);
    out.push(norm.unwrap());
    out
}

fn state(learner: &Learner) -> (Vec<Vec<u32>>, u64) {
    let bits = |part| learner.read(part).into_iter().map(f32::to_bits).collect();
    (cases::training(ADAM, 1).parts().into_iter().map(bits).collect(), learner.updates())
}

#[test]
fn threads_change_no_bit() {
    // Only the streaming stores differ by instruction set, and the last network uses them all.
    for (graph, levels) in large().iter().zip([1, 1, 4]) {
        let parameters = cases::parameters(&mut cases::random(0), graph);
        let exact = cases::levels().into_iter().take(levels).map(|level| (level, Precision::F32));
        for (level, precision) in exact.chain([(cases::levels()[0], Precision::Bf16)]) {
            let ways = [
                (1, Threading::Alone),
                (2, Threading::Cached),
                (3, Threading::Cached),
                (2, Threading::Streamed),
                (3, Threading::Streamed),
            ];
            let [alone, others @ ..] = ways.map(|(threads, way)| {
                let training = Training {
                    max_grad_norm: Some(1.0),
                    precision,
                    ..cases::training(ADAM, threads)
                };
                let mut learner = Learner::with_level(graph, training, &parameters, level);
                learner.tuner = ThreadTuner::new([way; 3]);
                let results: Vec<_> = (0..4).map(|_| advance(&mut learner, graph)).collect();
                (results, state(&learner))
            });
            assert!(others.iter().all(|other| *other == alone), "{level:?} {graph:?}");
        }
    }
}

#[test]
fn the_tuner_settles_on_the_fastest_way_and_follows_a_change() {
    let mut tuner = ThreadTuner::default();
    for fastest in [Threading::Streamed, Threading::Alone, Threading::Cached] {
        let right = (0..10_000).filter(|update| {
            let right = tuner.way() == fastest;
            let interruption = if update % 97 == 0 { 100.0 } else { 0.0 };
            tuner.record(interruption + if right { 1.0 } else { 1.5 });
            right
        });
        assert!(right.count() > 8_500, "{fastest:?}");
    }
}

#[test]
fn a_learner_rebuilt_from_its_parts_continues_bit_for_bit() {
    for seed in 0..30 {
        let precision = if seed % 2 == 0 { Precision::F32 } else { Precision::Bf16 };
        let (rng, training) =
            (&mut cases::random(seed), Training { precision, ..cases::training(ADAM, 1) });
        let graph = &cases::graph(rng, seed as usize % 3);
        let parameters = cases::parameters(rng, graph);
        let mut original = Learner::new(graph, training, &parameters);
        assert_eq!(original.read(Part::Online), parameters);
        assert_eq!(original.read(Part::Target), parameters);
        for _ in 0..3 {
            advance(&mut original, graph);
        }
        // The copy has a past of its own, which must leave no trace.
        let mut copy = Learner::new(graph, training, &cases::parameters(rng, graph));
        advance(&mut copy, graph);
        training.parts().into_iter().for_each(|part| copy.write(part, &original.read(part)));
        copy.set_updates(original.updates());
        for _ in 0..2 {
            assert_eq!(advance(&mut copy, graph), advance(&mut original, graph), "{seed}");
        }
        assert!(state(&copy) == state(&original), "{seed}");
    }
}

#[test]
fn a_row_has_the_same_bits_alone_as_in_a_batch() {
    for graph in &large() {
        let (rng, scratch) = (&mut cases::random(1), &mut Scratch::default());
        let network = Network::new(graph, &cases::parameters(rng, graph));
        let (rows, width) = (Rows::new(rng, graph, 70), graph.output_width());
        let (mut all, mut one) = (vec![0.0; 70 * width], vec![0.0; width]);
        network.predict(rows.inputs(), scratch, &mut all);
        let (floats, bytes) = (graph.input_floats(), graph.input_bytes());
        for (i, expected) in all.chunks(width).enumerate() {
            let floats = &rows.inputs().floats[i * floats..][..floats];
            let bytes = &rows.inputs().bytes[i * bytes..][..bytes];
            network.predict(Inputs { rows: 1, floats, bytes, codes: &[] }, scratch, &mut one);
            assert_eq!(one, expected);
        }
    }
}

#[test]
fn sequences_give_the_same_bits_at_any_count_of_threads() {
    for seed in 0..8 {
        let rng = &mut cases::random(seed);
        let graph = &cases::recurrent(rng, usize::from(seed % 4 == 0));
        let (parameters, rows) = (cases::parameters(rng, graph), Rows::new(rng, graph, 400));
        let [alone, shared] = [1, 3].map(|threads| {
            let (mut learner, learned) =
                (Learner::new(graph, cases::training(ADAM, threads), &parameters), rows.inputs());
            let mut out = vec![0.0; 400 * graph.output_width()];
            learner.fit(
                Batch { learned, online: None, target: Some(learned) },
                0.01,
                &mut |outputs, gradient| {
                    gradient.copy_from_slice(outputs.target);
                    true
                },
            );
            learner.predict(learned, 0, &mut out);
            (out, state(&learner))
        });
        assert!(alone == shared, "{seed}");
    }
}

#[test]
fn a_failed_update_changes_nothing() {
    for graph in &large() {
        let rng = &mut cases::random(2);
        let parameters = cases::parameters(rng, graph);
        let [mut tried, mut spared] =
            [(); 2].map(|()| Learner::new(graph, cases::training(ADAM, 2), &parameters));
        let rows = Rows::new(rng, graph, 9);
        let poison = vec![f32::NAN; rows.inputs().floats.len()];
        let (sound, poisoned) = (rows.inputs(), Inputs { floats: &poison, ..rows.inputs() });
        for (learned, slope, proceed) in [
            (sound, 1.0, false),
            (sound, f32::NAN, true),
            (sound, 1e38, true),
            (poisoned, 1.0, true),
        ] {
            let norm = tried.fit(
                Batch { learned, online: None, target: None },
                0.1,
                &mut |outputs, gradient| {
                    assert_eq!(outputs.learned[0].is_nan(), learned.floats[0].is_nan());
                    gradient.fill(slope);
                    proceed
                },
            );
            assert_eq!(norm, None);
        }
        assert_eq!(advance(&mut tried, graph), advance(&mut spared, graph));
        assert!(state(&tried) == state(&spared));
    }
}

#[test]
fn no_rows_are_no_work() {
    for graph in &large() {
        let parameters = cases::parameters(&mut cases::random(3), graph);
        let mut learner = Learner::new(graph, cases::training(ADAM, 2), &parameters);
        let learned = Inputs::default();
        learner.predict(learned, 0, &mut []);
        assert_eq!(
            learner.fit(Batch { learned, online: None, target: None }, 0.1, &mut |_, _| true),
            Some(0.0)
        );
        assert!(learner.read(Part::Online) == parameters);
    }
}

#[test]
fn noise_is_a_signed_root_of_a_normal_and_is_new_for_each_draw() {
    let graph = Architecture { noisy: true, ..cases::dense(20_000, &[6], &[1, 4]) }.graph();
    let draw = |seed, draw| {
        let mut factors = Vec::new();
        noise(&graph, seed, draw, &mut factors);
        factors
    };
    let factors = draw(1, Draw::Pass(0, 5));
    assert_eq!(factors.len(), (20_000 + 6) + (3 + 1) + (3 + 4));
    assert_eq!(factors, draw(1, Draw::Pass(0, 5)));
    let mean = |power| factors.iter().map(|factor| factor.powi(power)).sum::<f32>() / 20_017.0;
    // E|x| = √(2/π) and E[x²] = 1.
    cases::assert_close(&[mean(1), mean(2), mean(4)], &[0.0, 0.7979, 1.0], 0.02, &"moments");
    for other in [
        (2, Draw::Pass(0, 5)),
        (1, Draw::Pass(0, 6)),
        (1, Draw::Pass(1, 5)),
        (1, Draw::Pass(2, 5)),
        (1, Draw::Action(5)),
    ]
    .map(|(seed, other)| draw(seed, other))
    {
        let correlation = factors.iter().zip(other).map(|(a, b)| a * b).sum::<f32>() / 20_017.0;
        assert!(correlation.abs() < 0.03);
    }
}

#[test]
fn a_pool_runs_each_task_once_and_survives_a_panic() {
    let mut pool = ThreadPool::new(4);
    let failure = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        pool.for_each(4, 0..8, |task| assert_ne!(task, 5));
    }));
    assert!(failure.is_err());
    for round in 0..3000 {
        let mut counts = vec![0; round % 300];
        pool.for_each(1 + round % 5, counts.iter_mut(), |count| *count += 1);
        assert!(counts.iter().all(|&count| count == 1));
    }
}

#[test]
fn a_long_table_moves_only_the_rows_used_and_its_target_follows_in_sweeps() {
    let embedding = Some(crate::Embedding { codes: 1, rows: 1000, width: 1 });
    let graph = Architecture { embedding, ..cases::dense(0, &[], &[1]) }.graph();
    let mut learner = Learner::new(&graph, cases::training(ADAM, 1), &[1.0; 1002]);
    learner.write(Part::Target, &[0.0; 1002]);
    for _ in 0..4 {
        let learned = Inputs { rows: 1, codes: &[700], ..Inputs::default() };
        learner.fit(Batch { learned, online: None, target: None }, 1e-3, &mut |_, gradient| {
            gradient[0] = 1.0;
            true
        });
        learner.blend_target(0.5);
    }
    let (online, target) = (learner.read(Part::Online), learner.read(Part::Target));
    cases::assert_close(&online[699..702], &[1.0, 0.996, 1.0], 1e-5, &"online");
    assert_eq!([target[0], target[300], target[600], target[999]], [1.0 - 0.5f32.powi(4); 4]);
}

#[test]
fn scaling_in_place_is_reading_multiplying_and_writing() {
    for seed in 0..10 {
        let rng = &mut cases::random(seed);
        let graph = super::graphs::tangle(rng);
        let mut expected = cases::parameters(rng, &graph);
        let mut learner = Learner::new(&graph, cases::training(ADAM, 1), &expected);
        learner.scale(Part::Target, [2.0, 3.0]);
        for tensor in graph.tensors() {
            let factor = if tensor.name.starts_with("output") { 3.0 } else { 2.0 };
            expected[tensor.range.clone()].iter_mut().for_each(|value| *value *= factor);
        }
        assert!(learner.read(Part::Target) == expected, "{seed}");
    }
}
