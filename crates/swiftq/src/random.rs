//! Independent random streams from one seed.

use rand::{Rng as _, SeedableRng};

/// The random number generator that swiftq uses and hands to environments.
pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// Who a stream belongs to. Changing one owner's use of its stream leaves the others alone.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Initialisation,
    Noise,
    Sampler,
    /// The seeds of training environments, counted by restart.
    Environment(u64),
    Evaluation,
    Diagnosis,
    /// One lane's exploration.
    Actor(usize),
    /// One lane's dynamics, under an environment's seed.
    Lane(usize),
}

impl Stream {
    pub(crate) fn rng(self, seed: u64) -> Rng {
        Rng::seed_from_u64(self.seed(seed))
    }

    pub(crate) fn seed(self, seed: u64) -> u64 {
        let (owner, index) = match self {
            Self::Initialisation => (1, 0),
            Self::Noise => (2, 0),
            Self::Sampler => (3, 0),
            Self::Environment(restart) => (4, restart),
            Self::Evaluation => (5, 0),
            Self::Actor(lane) => (6, lane as u64),
            Self::Lane(lane) => (7, lane as u64),
            Self::Diagnosis => (8, 0),
        };
        mix(mix(seed) ^ (owner << 56 | index))
    }
}

/// Bits that look random, and are always the same for this value.
#[inline]
pub(crate) fn mix(value: u64) -> u64 {
    Rng::seed_from_u64(value).next_u64()
}

/// Draws one of some choices whose chances sum to 1. The last takes up any rounding error.
pub(crate) fn draw<T>(choices: impl IntoIterator<Item = (T, f64)>, rng: &mut Rng) -> Option<T> {
    let (mut left, mut drawn) = (rand::RngExt::random::<f64>(rng), None);
    for (choice, chance) in choices {
        drawn = Some(choice);
        left -= chance;
        if left < 0.0 {
            break;
        }
    }
    drawn
}
