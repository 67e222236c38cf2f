//! From a minibatch's outputs to the gradient of its mean loss.

use fearless_simd::Simd;
use swiftq_nn::Outputs;

use super::categorical::{self, Support};
use super::lanes::vectorised;
use super::{Head, HeadScratch, Kind, Reading, quantile, scalar, stretch};
use crate::memory::{Aim, SampledTransition};
use crate::target;

/// Errors beyond this would overflow when squared, so the run has diverged.
pub(crate) const LARGEST_ERROR: f32 = 1e18;

/// Computes losses, and keeps what the latest showed.
#[derive(Default)]
pub(crate) struct Objective {
    scratch: [HeadScratch; 3],
    pub(crate) errors: Errors,
    /// Room for one distribution each.
    targets: Vec<f32>,
    places: Vec<f32>,
    slopes: Vec<f32>,
}

/// What the rows of the latest minibatch showed.
#[derive(Default)]
pub(crate) struct Errors {
    /// How badly each row was predicted, as priorities measure it.
    pub(crate) surprises: Vec<f32>,
    /// Each row's target for its mean value.
    pub(crate) aims: Vec<f32>,
    /// Each row's greatest value, for a stretched head.
    pub(crate) best: Vec<f32>,
    /// Sums over the rows, in the network's units.
    pub(crate) loss: f32,
    pub(crate) value: f32,
    pub(crate) error: f32,
    /// The sum of the errors with their signs. Extreme values and errors have no say in it.
    pub(crate) bias: f32,
}

impl Errors {
    /// Forgets the rows seen so far.
    pub(crate) fn clear(&mut self) {
        self.surprises.clear();
        self.aims.clear();
        self.best.clear();
        (self.loss, self.value, self.error, self.bias) = (0.0, 0.0, 0.0, 0.0);
    }

    /// Takes in a row whose mean value should have been `aim`.
    #[inline(always)]
    fn add(&mut self, head: &Head, row: &Row, aim: f32, loss: f32) {
        let (value, weight) = (row.value(), row.transition.weight);
        let output_error = row.output_error(head, aim);
        self.surprises.push(if head.atoms() == 1 { output_error.abs() } else { loss.max(0.0) });
        self.aims.push(aim);
        self.loss += loss * weight;
        self.value += value;
        self.error += (value - aim).abs();
        if !head.stretched {
            self.bias += output_error * weight;
            return;
        }
        self.best.push(row.now.values.iter().copied().fold(f32::MIN, f32::max));
        if value.abs() < stretch::LINEAR {
            self.bias += (output_error * weight).clamp(-1.0, 1.0);
        }
    }
}

/// What the targets of a minibatch are made from, beside the network's outputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence<'a> {
    pub(crate) transitions: &'a [SampledTransition],
    /// The legal actions in each row's two states, or nothing for all.
    pub(crate) masks: [&'a [bool]; 2],
    /// See [`target::widen_gap`].
    pub(crate) action_gap: f32,
}

/// One transition, with the outputs for every action in its two states.
struct Row<'a> {
    transition: SampledTransition,
    now: Reading<'a>,
    /// The next state, as seen by the network that chooses its action and by the one that values it.
    choosing: Reading<'a>,
    valuing: Reading<'a>,
    /// The legal actions now and next, or nothing for all.
    legal: &'a [bool],
    mask: &'a [bool],
    action_gap: f32,
}

impl Row<'_> {
    #[inline(always)]
    fn value(&self) -> f32 {
        self.now.values[self.transition.action]
    }

    /// The target for that value.
    #[inline(always)]
    fn aim(&self) -> f32 {
        let SampledTransition { action, reward, discount, aim, .. } = self.transition;
        let (choosing, valuing) = (self.choosing.values, self.valuing.values);
        let y = target::td_target(reward, discount, choosing, valuing, self.mask);
        match aim {
            Aim::Dead(dead)
                if let Some(other) = target::best_other(choosing, self.mask, action) =>
            {
                target::dead_target(dead, reward, discount, valuing[other])
            }
            Aim::AtLeast => y.max(self.value()),
            _ if self.action_gap == 0.0 => y,
            _ => target::widen_gap(y, self.action_gap, self.now.values, self.legal, action),
        }
    }

    /// How far the output is from the one whose value would be `aim`.
    #[inline(always)]
    fn output_error(&self, head: &Head, aim: f32) -> f32 {
        let error = self.value() - aim;
        if head.stretched {
            error / stretch::slope(self.now.atoms[self.transition.action])
        } else {
            error
        }
    }

    /// The distribution of the return from the next state, or `None` where nothing follows.
    #[inline(always)]
    fn next_distribution(&self, stride: usize) -> Option<&[f32]> {
        let action =
            target::next_action(self.transition.discount, self.choosing.values, self.mask)?;
        Some(&self.valuing.atoms[action * stride..][..stride])
    }
}

/// Visits each row of a minibatch with its part of `gradient`, and takes in the loss that `fit`
/// gives for it and its target. Says whether all errors are small enough to learn from.
#[inline(always)]
fn for_each_row(
    head: &Head,
    Evidence { transitions, masks, action_gap }: Evidence,
    readings: [Reading; 3],
    gradient: &mut [f32],
    errors: &mut Errors,
    mut fit: impl FnMut(&Row, f32, &mut [f32]) -> f32,
) -> bool {
    let (mut sound, stride) = (true, head.stride());
    for (i, (&transition, gradient)) in
        transitions.iter().zip(gradient.chunks_exact_mut(head.width())).enumerate()
    {
        let span = i * head.actions..(i + 1) * head.actions;
        let [now, choosing, valuing] = readings.map(
            #[inline(always)]
            |all| Reading {
                atoms: all.atoms.get(span.start * stride..span.end * stride).unwrap_or(&[]),
                values: all.values.get(span.clone()).unwrap_or(&[]),
            },
        );
        let [legal, mask] = masks.map(|all| all.get(span.clone()).unwrap_or(&[]));
        let row = Row { transition, now, choosing, valuing, legal, mask, action_gap };
        let aim = row.aim();
        errors.add(head, &row, aim, fit(&row, aim, gradient));
        sound &= (row.value() - aim).abs() < LARGEST_ERROR;
    }
    sound
}

impl Objective {
    /// Fills the zeroed `gradient`, or returns false if the values have diverged. For each row that
    /// takes three steps: the target, the loss, and the head's backward pass.
    pub(crate) fn gradient(
        &mut self,
        head: &Head,
        batch: Evidence<'_>,
        outputs: Outputs<'_>,
        gradient: &mut [f32],
    ) -> bool {
        let Self { scratch: [now, online, target], errors, targets, places, slopes } = self;
        let (online, target) =
            (head.read(outputs.online, online), head.read(outputs.target, target));
        let choosing = if outputs.online.is_empty() { target } else { online };
        let valuing = if outputs.target.is_empty() { online } else { target };
        let readings = [head.read(outputs.learned, now), choosing, valuing];
        let share = 1.0 / batch.transitions.len() as f32;

        if let Kind::Scalar { huber } = head.kind {
            return for_each_row(head, batch, readings, gradient, errors, |row, aim, gradient| {
                let (loss, slope) = scalar::loss(row.output_error(head, aim), huber);
                head.backward(
                    row.transition.action,
                    &mut [slope],
                    row.transition.weight * share,
                    gradient,
                );
                loss
            });
        }
        [&mut *targets, places, slopes]
            .into_iter()
            .for_each(|room| room.resize(head.stride(), 0.0));
        vectorised!(simd => for_each_row(head, batch, readings, gradient, errors, #[inline(always)] |row, _, gradient| {
            let loss = distribution_loss(simd, head, row, [targets, places, slopes]);
            head.backward(row.transition.action, &mut slopes[..head.atoms()], row.transition.weight * share, gradient);
            loss
        }))
    }
}

/// Works out a row's target distribution, and gives the loss against it, with its `slopes`.
#[inline(always)]
fn distribution_loss<S: Simd>(
    simd: S,
    head: &Head,
    row: &Row,
    [targets, places, slopes]: [&mut [f32]; 3],
) -> f32 {
    let (SampledTransition { action, reward, discount, .. }, stride) =
        (row.transition, head.stride());
    let (taken, next) =
        (&row.now.atoms[action * stride..][..stride], row.next_distribution(stride));
    if let Kind::Categorical { low, high, atoms } = head.kind {
        Support::new(low, high, atoms).project(simd, [reward, discount], next, places, targets);
        return categorical::loss(simd, taken, targets, slopes);
    }
    targets.fill(reward);
    targets.iter_mut().zip(next.unwrap_or(&[])).for_each(|(y, next)| *y += discount * next);
    quantile::loss(simd, taken, &targets[..head.atoms()], slopes)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_head_has_the_gradient_of_its_loss() {
        let kinds = [
            Kind::Scalar { huber: false },
            Kind::Scalar { huber: true },
            Kind::Categorical { atoms: 5, low: -2.0, high: 2.0 },
            Kind::Quantile { atoms: 4 },
        ];
        let transitions = [
            SampledTransition {
                action: 2,
                reward: 0.3,
                discount: 0.9,
                weight: 1.0,
                aim: Aim::Equal,
            },
            SampledTransition {
                action: 0,
                reward: -1.0,
                discount: 0.0,
                weight: 0.5,
                aim: Aim::Equal,
            },
        ];
        let mut rng = crate::Rng::seed_from_u64(1);
        for (kind, dueling) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
            let head = Head { actions: 3, dueling, kind, stretched: false };
            let [learned, online, target] = [(); 3].map(|()| {
                (0..2 * head.width()).map(|_| rng.random_range(-2.0..2.0)).collect::<Vec<f32>>()
            });
            let evaluate = |learned: &[f32]| {
                let (mut objective, mut gradient) =
                    (Objective::default(), vec![0.0; learned.len()]);
                let outputs = Outputs { learned, online: &online, target: &target };
                let batch = Evidence { transitions: &transitions, ..Evidence::default() };
                assert!(objective.gradient(&head, batch, outputs, &mut gradient));
                (objective.errors.loss / 2.0, gradient)
            };
            for (index, slope) in evaluate(&learned).1.into_iter().enumerate() {
                let [up, down] = [1e-3, -1e-3].map(|nudge| {
                    let mut nudged = learned.clone();
                    nudged[index] += nudge;
                    evaluate(&nudged).0
                });
                assert!(((up - down) / 2e-3 - slope).abs() < 2e-3, "{head:?}, output {index}");
            }
        }
    }
}
