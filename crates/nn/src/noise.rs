//! Factorised Gaussian noise (Fortunato et al., 2018), shared by every device.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use crate::{Graph, Part};

/// Replaces `out` with the noise of [`Part::Online`] or [`Part::Target`] after `updates` updates:
/// for each noisy layer in order, a factor per input and then a factor per output.
///
/// Each factor is `sgn(x)√|x|` of a standard normal `x`. A weight is its mean plus
/// `sigma * input factor * output factor`, and a bias its mean plus `sigma * output factor`.
/// A shared bias takes its group's first output factor.
pub fn noise(graph: &Graph, seed: u64, updates: u64, part: Part, out: &mut Vec<f32>) {
    out.clear();
    let noisy = graph.layers().filter(|layer| layer.sigma.is_some());
    let count = noisy.map(|layer| layer.fan_in() + layer.units()).sum();
    let stream = updates.wrapping_mul(2) + u64::from(part == Part::Target);
    let mixed = SplitMix64::seed_from_u64(seed).random::<u64>();
    let rng = Xoshiro256PlusPlus::seed_from_u64(mixed ^ stream);
    let normals = rng.sample_iter::<f32, _>(StandardNormal).take(count);
    out.extend(normals.map(|x| x.abs().sqrt().copysign(x)));
}
