//! Factorised Gaussian noise (Fortunato et al., 2018), shared by every device.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use crate::Graph;

/// What noise is drawn for. As in the paper's Algorithm 1, each of these has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draw {
    /// Pass 0, 1 or 2 of a [`Batch`](crate::Batch), after this many updates. Its rows share it.
    Pass(usize, u64),
    /// The row of a prediction that has this number.
    Action(u64),
}

/// Appends a draw to `out`: for each noisy layer in order, a factor per input and then a factor
/// per output.
///
/// Each factor is `sgn(x)√|x|` of a standard normal `x`. A weight is its mean plus
/// `sigma * input factor * output factor`, and a bias its mean plus `sigma * output factor`.
/// A shared bias takes its group's first output factor.
pub fn noise(graph: &Graph, seed: u64, draw: Draw, out: &mut Vec<f32>) {
    let noisy = graph.layers().filter(|layer| layer.sigma.is_some());
    let count = noisy.map(|layer| layer.fan_in() + layer.units()).sum();
    let stream = match draw {
        Draw::Pass(pass, updates) => updates.wrapping_mul(4) + pass as u64,
        Draw::Action(number) => number.wrapping_mul(4) + 3,
    };
    let mixed = SplitMix64::seed_from_u64(seed).random::<u64>();
    let rng = Xoshiro256PlusPlus::seed_from_u64(mixed ^ stream);
    let start = out.len();
    out.extend(rng.sample_iter::<f32, _>(StandardNormal).take(count));
    out[start..].iter_mut().for_each(|x| *x = x.abs().sqrt().copysign(*x));
}
