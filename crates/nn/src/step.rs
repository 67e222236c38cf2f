//! The scalars of one optimizer step, shared by every device.

use std::ops::Range;

use crate::{Optimizer, Training};

const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];
/// The most rows of a table that one update sweeps.
const SWEPT_ROWS: usize = 256;
/// Moments below this become zero: left to decay they turn subnormal, which is many times slower.
pub(crate) const NEGLIGIBLE: f32 = 1e-34;

/// One step of an [`Optimizer`], with everything that depends on the count of updates worked out.
///
/// The moments move first: `m = first_decay[0] * m + first_decay[1] * g`, and `v` likewise with
/// `g²`. Then `w -= rate * direction`, where the direction is
///
/// - `g / sqrt(max(v - m², 0) + epsilon)` if `centred`,
/// - `m / (root_scale * sqrt(v) + epsilon)` if `adaptive`,
/// - and otherwise `m`.
///
/// A rule without a first moment has `first_decay = [0, 1]`, so that `m` is `g`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OptimizerStep {
    /// The learning rate, times Adam's first bias correction and RAdam's rectifier.
    pub rate: f32,
    /// The decay of `m`, and one minus it.
    pub first_decay: [f32; 2],
    /// The decay of `v`, and one minus it.
    pub second_decay: [f32; 2],
    /// Adam's second bias correction.
    pub root_scale: f32,
    /// The optimizer's epsilon.
    pub epsilon: f32,
    /// False for SGD, and for RAdam's first five steps.
    pub adaptive: bool,
    /// True for centred RMSprop alone.
    pub centred: bool,
}

impl Optimizer {
    /// The step that follows `updates` earlier ones.
    pub fn step(self, rate: f32, updates: u64) -> OptimizerStep {
        let pair = |decay: f64| [decay as f32, (1.0 - decay) as f32];
        let plain = OptimizerStep {
            rate,
            first_decay: pair(0.0),
            second_decay: pair(0.0),
            root_scale: 1.0,
            epsilon: 0.0,
            adaptive: false,
            centred: false,
        };
        match self {
            Self::Sgd => plain,
            Self::RmsProp { decay, epsilon } => {
                OptimizerStep { second_decay: pair(decay.into()), epsilon, adaptive: true, ..plain }
            }
            Self::CentredRmsProp { decay, epsilon } => {
                let (first_decay, second_decay) = (pair(decay.into()), pair(decay.into()));
                OptimizerStep {
                    first_decay,
                    second_decay,
                    epsilon,
                    adaptive: true,
                    centred: true,
                    ..plain
                }
            }
            Self::Adam { epsilon } | Self::RAdam { epsilon } => {
                let count = updates as f64 + 1.0;
                let [first, second] = ADAM_DECAYS.map(|decay| 1.0 - decay.powf(count));
                let [first_decay, second_decay] = ADAM_DECAYS.map(pair);
                let rate = f64::from(rate) / first;
                let step = OptimizerStep {
                    rate: rate as f32,
                    first_decay,
                    second_decay,
                    epsilon,
                    ..plain
                };
                if matches!(self, Self::Adam { .. }) {
                    return OptimizerStep {
                        root_scale: second.sqrt().recip() as f32,
                        adaptive: true,
                        ..step
                    };
                }
                // PyTorch's RAdam adds epsilon before the second correction, and its Adam after.
                rectifier(count, second).map_or(step, |rectifier| OptimizerStep {
                    rate: (rate * rectifier * second.sqrt()) as f32,
                    adaptive: true,
                    ..step
                })
            }
        }
    }
}

/// The rows of a table whose turn it is, at one update, to do what all rows owe at every update.
/// The cost of an update then does not grow with the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    /// Those rows.
    pub rows: Range<usize>,
    /// What a factor that is due at every update has come to since their last turn.
    pub factor: f32,
}

impl Sweep {
    fn new(rows: usize, updates: u64, factor: f32) -> Self {
        let period = rows.div_ceil(SWEPT_ROWS).max(1);
        let start = (updates % period as u64) as usize * SWEPT_ROWS;
        Self { rows: start..rows.min(start + SWEPT_ROWS), factor: factor.powi(period as i32) }
    }
}

/// One step for a table. First the second moments of the swept rows decay, and then the rows that
/// the batch used take `step`, which has no first moment and no decay.
///
/// A first moment would only spread a row's move over the next few updates. Without one, a row
/// moves as far in all as the weights of a one-hot input would.
#[derive(Clone, Debug, PartialEq)]
pub struct EmbeddingStep {
    /// The decay of the second moments.
    pub sweep: Sweep,
    /// The step.
    pub step: OptimizerStep,
}

impl EmbeddingStep {
    pub(crate) fn decayed(&self, moment: f32) -> f32 {
        if moment * self.sweep.factor < NEGLIGIBLE { 0.0 } else { moment * self.sweep.factor }
    }
}

impl Training {
    /// The step of a table of this many rows that follows `updates` earlier ones.
    pub fn table_step(&self, rows: usize, rate: f32, updates: u64) -> EmbeddingStep {
        let correction = (1.0 - ADAM_DECAYS[1].powf(updates as f64 + 1.0)).sqrt() as f32;
        let (decay, epsilon, scale) = match self.optimizer {
            Optimizer::Sgd => (1.0, 0.0, 1.0),
            Optimizer::RmsProp { decay, epsilon } => (decay, epsilon, 1.0),
            Optimizer::CentredRmsProp { decay, epsilon } => (decay, epsilon.sqrt(), 1.0),
            Optimizer::Adam { epsilon } | Optimizer::RAdam { epsilon } => {
                (ADAM_DECAYS[1] as f32, epsilon, correction)
            }
        };
        let step = OptimizerStep {
            second_decay: [1.0, 1.0 - decay],
            epsilon: epsilon * scale,
            adaptive: self.optimizer != Optimizer::Sgd,
            ..Optimizer::Sgd.step(rate * scale, updates)
        };
        EmbeddingStep { sweep: Sweep::new(rows, updates, decay), step }
    }

    /// The rows of a table that a blend of `tau` moves after `updates` updates, and the share of
    /// their target weights that they keep.
    pub fn table_blend(&self, rows: usize, tau: f32, updates: u64) -> Sweep {
        if self.soft_target && tau < 1.0 {
            Sweep::new(rows, updates, 1.0 - tau)
        } else {
            Sweep { rows: 0..rows, factor: 1.0 - tau }
        }
    }
}

/// Liu et al. (2020), algorithm 2: `None` while the variance of the adaptive rate is intractable.
fn rectifier(count: f64, correction: f64) -> Option<f64> {
    let limit = 2.0 / (1.0 - ADAM_DECAYS[1]) - 1.0;
    let rho = limit - 2.0 * count * (1.0 - correction) / correction;
    (rho > 5.0)
        .then(|| ((rho - 4.0) * (rho - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * rho)).sqrt())
}
