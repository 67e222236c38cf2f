//! From a minibatch's outputs to the gradient of its mean loss.

use swiftq_nn::Outputs;

use super::categorical::{self, Support};
use super::{Head, HeadScratch, Kind, dueling, quantile, scalar, stretch};
use crate::memory::SampledTransition;
use crate::target;

/// Errors beyond this would overflow when squared, so the run has diverged.
pub(crate) const LARGEST_ERROR: f32 = 1e18;

/// Computes losses, and keeps what the latest showed.
#[derive(Default)]
pub(crate) struct Objective {
    scratch: [HeadScratch; 3],
    targets: Vec<f32>,
    slopes: Vec<f32>,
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

impl Objective {
    /// Forgets the rows seen so far.
    pub(crate) fn clear(&mut self) {
        self.surprises.clear();
        self.aims.clear();
        self.best.clear();
        (self.loss, self.value, self.error, self.bias) = (0.0, 0.0, 0.0, 0.0);
    }

    /// Fills the zeroed `gradient`, or returns false if the values have diverged.
    /// `masks` holds each row's legal next actions, or nothing.
    pub(crate) fn gradient(
        &mut self,
        head: &Head,
        transitions: &[SampledTransition],
        masks: &[bool],
        outputs: Outputs<'_>,
        gradient: &mut [f32],
    ) -> bool {
        let (actions, atoms) = (head.actions, head.atoms());
        let [now, online, target] = &mut self.scratch;
        let now = head.read(outputs.learned, now);
        let (online, target) =
            (head.read(outputs.online, online), head.read(outputs.target, target));
        let choosing = if outputs.online.is_empty() { target } else { online };
        let valuing = if outputs.target.is_empty() { online } else { target };
        self.targets.resize(atoms, 0.0);
        self.slopes.resize(atoms, 0.0);
        let (mean, mut sound) = (1.0 / transitions.len() as f32, true);

        for (row, (transition, gradient)) in
            transitions.iter().zip(gradient.chunks_exact_mut(head.width())).enumerate()
        {
            let &SampledTransition { action, reward, discount, weight } = transition;
            let span = row * actions..(row + 1) * actions;
            let [choosing_row, valuing_row] =
                [choosing, valuing].map(|next| next.values.get(span.clone()).unwrap_or(&[]));
            let mask = masks.get(span.clone()).unwrap_or(&[]);
            let value = now.values[span.start + action];
            let error =
                value - target::td_target(reward, discount, choosing_row, valuing_row, mask);
            let mut output_error = error;
            if head.stretched {
                output_error /= stretch::slope(now.atoms[span.start + action]);
                self.best.push(now.values[span.clone()].iter().copied().fold(f32::MIN, f32::max));
            }

            let atoms_of =
                |action: usize| (span.start + action) * atoms..(span.start + action + 1) * atoms;
            let next = || {
                target::next_action(discount, choosing_row, mask)
                    .map(|next| &valuing.atoms[atoms_of(next)])
            };
            let (targets, slopes) = (&mut self.targets[..], &mut self.slopes[..]);
            let loss = match head.kind {
                Kind::Scalar { huber } => {
                    let loss;
                    (loss, slopes[0]) = scalar::loss(output_error, huber);
                    loss
                }
                Kind::Categorical { low, high, .. } => {
                    Support::new(low, high, atoms).project(reward, discount, next(), targets);
                    categorical::loss(&now.atoms[atoms_of(action)], targets, slopes)
                }
                Kind::Quantile { .. } => {
                    targets.fill(reward);
                    targets
                        .iter_mut()
                        .zip(next().unwrap_or(&[]))
                        .for_each(|(y, next)| *y += discount * next);
                    quantile::loss(&now.atoms[atoms_of(action)], targets, slopes)
                }
            };
            if head.dueling {
                slopes.iter_mut().for_each(|slope| *slope *= weight * mean);
                dueling::spread(slopes, action, gradient);
            } else {
                let taken = gradient[action * atoms..].iter_mut();
                taken
                    .zip(slopes)
                    .for_each(|(gradient, slope)| *gradient = *slope * (weight * mean));
            }
            sound &= error.abs() < LARGEST_ERROR;
            self.surprises.push(if atoms == 1 { output_error.abs() } else { loss.max(0.0) });
            self.aims.push(value - error);
            self.loss += loss * weight;
            self.value += value;
            if !head.stretched {
                self.bias += output_error * weight;
            } else if value.abs() < stretch::LINEAR {
                self.bias += (output_error * weight).clamp(-1.0, 1.0);
            }
            self.error += error.abs();
        }
        sound
    }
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
            SampledTransition { action: 2, reward: 0.3, discount: 0.9, weight: 1.0 },
            SampledTransition { action: 0, reward: -1.0, discount: 0.0, weight: 0.5 },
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
                assert!(objective.gradient(&head, &transitions, &[], outputs, &mut gradient));
                (objective.loss / 2.0, gradient)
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
