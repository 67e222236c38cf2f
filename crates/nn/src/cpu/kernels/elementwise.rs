//! Passes over parameter-sized buffers.

use fearless_simd::{Level, f32x16, prelude::*};

use super::cache::Writer;
use super::matrix::Line;
use super::vectorised;
use crate::OptimizerStep;
use crate::step::NEGLIGIBLE;

pub fn sum_of_squares(level: Level, values: &[Line]) -> f32 {
    vectorised!(level, simd => {
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        let (fours, rest) = values.as_chunks::<4>();
        for four in fours {
            for (sum, line) in sums.iter_mut().zip(four) {
                *sum = line.load(simd).mul_add(line.load(simd), *sum);
            }
        }
        for line in rest {
            sums[0] = line.load(simd).mul_add(line.load(simd), sums[0]);
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
    })
}

/// `target = tau * online + (1 - tau) * target`, which is an exact copy if `tau` is 1.
pub fn blend(level: Level, tau: f32, online: &[Line], target: &mut [Line], streamed: bool) {
    vectorised!(level, simd => {
        let mut target = Writer::new(target, streamed);
        for online in online {
            let (old, new) = (target.peek(simd), online.load(simd));
            target.push(if tau == 1.0 { new } else { new.mul_add(tau, old * (1.0 - tau)) });
        }
    });
}

/// `out = one + other`, or `out += other` if there is no `one`.
pub fn add(level: Level, one: Option<&[Line]>, other: &[Line], out: &mut [Line]) {
    vectorised!(level, simd => for (i, (out, other)) in out.iter_mut().zip(other).enumerate() {
        let one = if let Some(one) = one { one[i].load(simd) } else { out.load(simd) };
        out.store(one + other.load(simd));
    });
}

/// `out += factor * values * factors`.
pub fn add_products(level: Level, factor: f32, values: &[f32], factors: &[f32], out: &mut [f32]) {
    vectorised!(level, _ => for ((out, value), other) in out.iter_mut().zip(values).zip(factors) {
        *out += value * (factor * other);
    });
}

#[inline(always)]
fn flushed<S: Simd>(simd: S, moment: f32x16<S>) -> f32x16<S> {
    moment.abs().simd_lt(NEGLIGIBLE).select(f32x16::splat(simd, 0.0), moment)
}

/// `1 / x` by an estimate and a step of Newton's method, which leaves the divider to the square root.
#[inline(always)]
fn reciprocal<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    let guess = x.approximate_recip();
    guess.mul_add((-x).mul_add(guess, 1.0), guess)
}

/// Moves a running mean towards `value`.
#[inline(always)]
fn track<S: Simd>(
    simd: S,
    mean: &mut Line,
    [decay, rest]: [f32; 2],
    value: f32x16<S>,
) -> f32x16<S> {
    let moved = flushed(simd, mean.load(simd).mul_add(decay, value * rest));
    mean.store(moved);
    moved
}

/// Applies `step` with `clip * gradient`. A moment that the rule lacks is empty.
pub fn descend(
    level: Level,
    step: OptimizerStep,
    clip: f32,
    gradient: &[Line],
    state: [&mut [Line]; 3],
    streamed: bool,
) {
    let [weights, first, second] = state;
    let (first_decay, second_decay) = (step.first_decay, step.second_decay);
    // A floor keeps a flushed moment, or padding, from dividing by zero.
    let epsilon = step.epsilon.max(if step.centred { NEGLIGIBLE } else { NEGLIGIBLE.sqrt() });
    vectorised!(level, simd => {
        let mut weights = Writer::new(weights, streamed);
        if second.is_empty() {
            for g in gradient {
                weights.add(simd, -step.rate, g.load(simd) * clip);
            }
        } else if first.is_empty() {
            for (g, v) in gradient.iter().zip(second) {
                let g = g.load(simd) * clip;
                let root = track(simd, v, second_decay, g * g).sqrt() + epsilon;
                weights.add(simd, -step.rate, g / root);
            }
        } else {
            for ((g, m), v) in gradient.iter().zip(first).zip(second) {
                let g = g.load(simd) * clip;
                let (m, v) = (track(simd, m, first_decay, g), track(simd, v, second_decay, g * g));
                let direction = if step.centred {
                    g / ((v - m * m).max(0.0) + epsilon).sqrt()
                } else if step.adaptive {
                    m * reciprocal(v.sqrt().mul_add(step.root_scale, epsilon))
                } else {
                    m
                };
                weights.add(simd, -step.rate, direction);
            }
        }
    });
}
