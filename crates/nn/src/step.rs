//! The scalars of one optimizer step, shared by every device.

use crate::Optimizer;

const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];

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

/// Liu et al. (2020), algorithm 2: `None` while the variance of the adaptive rate is intractable.
fn rectifier(count: f64, correction: f64) -> Option<f64> {
    let limit = 2.0 / (1.0 - ADAM_DECAYS[1]) - 1.0;
    let rho = limit - 2.0 * count * (1.0 - correction) / correction;
    (rho > 5.0)
        .then(|| ((rho - 4.0) * (rho - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * rho)).sqrt())
}
