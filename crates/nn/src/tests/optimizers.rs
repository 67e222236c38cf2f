//! Steps of a network `y = w * x + b`, whose gradient can be chosen freely.

use super::cases::{self, assert_close};
use crate::{Batch, Inputs, Learner, Optimizer, Part, Training};

/// Makes an update in which `w` has the gradient `x * slope`, and `b` has `slope`.
fn update(learner: &mut Learner, x: f32, slope: f32) -> Option<f32> {
    let learned = Inputs { rows: 1, floats: &[x], bytes: &[], codes: &[] };
    learner.fit(Batch { learned, online: None, target: None }, 0.1, &mut |_, gradient| {
        gradient[0] = slope;
        true
    })
}

fn learner(training: Training) -> Learner {
    Learner::new(&cases::dense(1, &[], &[1]).graph(), training, &[1.0, 1.0])
}

/// Checks `w`, which starts at 1, after each gradient.
#[track_caller]
fn check(optimizer: Optimizer, gradients: &[f32], truth: &[f64]) {
    for level in cases::levels() {
        let training = cases::training(optimizer, 1);
        let mut learner =
            Learner::with_level(&cases::dense(1, &[], &[1]).graph(), training, &[1.0; 2], level);
        let step = |&gradient: &f32| {
            update(&mut learner, 1.0, gradient).unwrap();
            learner.read(Part::Online)[0]
        };
        assert_close(&gradients.iter().map(step).collect::<Vec<_>>(), truth, 1e-6, &level);
    }
}

#[test]
fn sgd_steps_against_the_gradient() {
    check(Optimizer::Sgd, &[2.0, -1.0], &[0.8, 0.9]);
}

#[test]
fn adam_corrects_both_moments() {
    // m = 0.2, then 0.08; v = 0.004, then 0.004996.
    let first = 1.0 - 0.1 * 2.0 / (2.0 + 0.5);
    let second = first - 0.1 * (0.08 / 0.19) / ((0.004996f64 / 0.001999).sqrt() + 0.5);
    check(Optimizer::Adam { epsilon: 0.5 }, &[2.0, -1.0], &[first, second]);
}

#[test]
fn rmsprop_adds_epsilon_outside_the_root() {
    // v = 1, then 1.
    check(Optimizer::RmsProp { decay: 0.75, epsilon: 1.0 }, &[2.0, -1.0], &[0.9, 0.95]);
}

#[test]
fn centred_rmsprop_adds_epsilon_inside_the_root() {
    // m = 0.5, then 0.125; v = 1, then 1.
    let second = 0.8 + 0.1 / (1.0f64 - 0.015625 + 0.25).sqrt();
    check(Optimizer::CentredRmsProp { decay: 0.75, epsilon: 0.25 }, &[2.0, -1.0], &[0.8, second]);
}

#[test]
fn radam_uses_plain_momentum_for_five_steps() {
    // From torch.optim.RAdam(lr=0.1, eps=0.01) in double precision.
    let truth = [
        0.80000000, 0.75789474, 0.71287629, 0.59371374, 0.47923058, 0.47859379, 0.47700248,
        0.47506113,
    ];
    check(Optimizer::RAdam { epsilon: 0.01 }, &[2.0, -1.0, 0.5, 3.0, 1.0, -2.0, 4.0, 1.0], &truth);
}

#[test]
fn only_a_long_gradient_is_clipped() {
    let mut learner =
        learner(Training { max_grad_norm: Some(2.5), ..cases::training(Optimizer::Sgd, 1) });
    assert_eq!(update(&mut learner, 0.75, 4.0), Some(5.0));
    assert_close(&learner.read(Part::Online), &[0.85, 0.8], 1e-6, &"clipped");
    assert_eq!(update(&mut learner, 0.75, 1.0), Some(1.25));
    assert_close(&learner.read(Part::Online), &[0.775, 0.7], 1e-6, &"whole");
}

#[test]
fn moments_decay_to_zero_without_turning_subnormal() {
    for optimizer in
        [Optimizer::Adam { epsilon: 0.0 }, Optimizer::CentredRmsProp { decay: 0.9, epsilon: 0.0 }]
    {
        let mut learner = learner(cases::training(optimizer, 1));
        update(&mut learner, 1.0, 1e-15).unwrap();
        for _ in 0..3000 {
            update(&mut learner, 1.0, 0.0).unwrap();
            let moments = [Part::FirstMoment, Part::SecondMoment].map(|part| learner.read(part)[0]);
            assert!(!moments.iter().any(|moment| moment.is_subnormal()));
        }
        assert_eq!(
            [learner.read(Part::FirstMoment), learner.read(Part::SecondMoment)],
            [[0.0; 2]; 2]
        );
        assert!(learner.read(Part::Online)[0].abs() < 10.0);
    }
}

#[test]
fn the_target_moves_only_when_it_is_blended() {
    let mut learner = learner(cases::training(Optimizer::Sgd, 1));
    update(&mut learner, 2.0, 4.0).unwrap();
    assert_eq!(learner.read(Part::Target), [1.0, 1.0]);
    learner.blend_target(0.25);
    assert_close(&learner.read(Part::Target), &[0.8, 0.9], 1e-6, &"blended");
    learner.write(Part::Target, &[f32::INFINITY, 1e30]);
    learner.blend_target(1.0);
    assert_eq!(learner.read(Part::Target), learner.read(Part::Online));
}
