//! Stops a network from memorising its replay through features that do not matter.
//!
//! Many noisy features make each observation unique, so a network can learn every target by heart,
//! noise included. That shows as larger errors on the newest transitions than on the rest. While it
//! does, and some features plainly go with the targets, the first weights of those that do not are
//! pulled towards zero (the group lasso of Yuan and Lin 2006). A steady gradient still holds out.

use serde::{Deserialize, Serialize};
use swiftq_nn::Part;

use super::Trainer;
use crate::Result;
use crate::file_io::raw;
use crate::options::plan::Approximator;

/// The updates between pulls.
const INTERVAL: u64 = 32;
const ROWS_PER_INTERVAL: u64 = 8192;
/// The pull is off up to the first count of continuous features, and whole from the second.
const FEATURES: [usize; 2] = [16, 48];
/// The pull grows while the newest transitions' errors are this many times the others'.
const MEMORISING: f32 = 1.1;
/// The pulls that it takes to grow from nothing to its whole strength.
const RAMP: f32 = 32.0;
/// Evidence is gathered apart for this many groups of actions.
const GROUPS: usize = 4;
/// A feature goes with the targets if it does by this many standard errors.
const PLAIN: f32 = 4.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sparsity {
    /// A fading sum and count of errors, for the older transitions and for the newest.
    errors: [[f32; 2]; 2],
    /// The share of its whole strength that the pull has.
    share: f32,
    /// The recent mean target of each group of actions.
    means: [f32; GROUPS],
    /// For each input and group, the sum and the sum of squares of a target's distance from that
    /// mean times the input, and the same for the input's size.
    #[serde(with = "raw")]
    evidence: Vec<[[[f32; 2]; 2]; GROUPS]>,
}

impl Sparsity {
    fn add_evidence(&mut self, row: &[f32], action: usize, target: f32) {
        let (group, mean) = (action % GROUPS, &mut self.means[action % GROUPS]);
        let distance = (target - *mean).clamp(-10.0, 10.0);
        *mean += distance / 16.0;
        for (sums, x) in self.evidence.iter_mut().zip(row) {
            // A standardised feature's size is about 0.8 on average.
            for ([sum, squares], x) in sums[group].iter_mut().zip([*x, x.abs() - 0.8]) {
                (*sum, *squares) = (*sum + x * distance, *squares + (x * distance).powi(2));
            }
        }
    }

    fn goes_with_targets(&self, input: usize) -> bool {
        let mut sums = self.evidence[input].as_flattened().iter();
        sums.any(|[sum, squares]| sum.abs() > PLAIN * squares.sqrt())
    }
}

impl Trainer {
    /// Takes in the latest update, and pulls if that is due.
    #[inline]
    pub(super) fn resist_memorising(&mut self) -> Result<()> {
        let (rows, errors, scales) = self.q.latest_update();
        let inputs = scales.survey.as_ref().map_or(&[][..], |survey| &survey.continuous);
        if inputs.len() <= FEATURES[0] {
            return Ok(());
        }
        let (sparsity, row) = (&mut scales.sparsity, self.plan.encoder.row.0);
        sparsity.evidence.resize(row, Default::default());
        for index in 0..errors.surprises.len() {
            let is_new = self.state.memory.is_new(self.positions[index]);
            let [sum, count] = &mut sparsity.errors[usize::from(is_new)];
            (*sum, *count) = (*sum + errors.surprises[index], *count + 1.0);
            if is_new {
                let action = self.batch.transitions[index].action;
                let [at, _] = self.batch.rows_of(index);
                sparsity.add_evidence(&rows[at * row..][..row], action, errors.aims[index]);
            }
        }
        if !self.state.clock.updates.is_multiple_of(INTERVAL) {
            return Ok(());
        }
        let [old, new] = sparsity.errors.map(|[sum, count]| sum / count);
        sparsity.errors.as_flattened_mut().iter_mut().for_each(|number| *number *= 0.9);
        let idle: Vec<_> =
            inputs.iter().filter(|&&input| !sparsity.goes_with_targets(input)).collect();
        let grows = new > MEMORISING * old && idle.len() < inputs.len();
        sparsity.share = (sparsity.share + if grows { 1.0 } else { -1.0 } / RAMP).clamp(0.0, 1.0);

        let crowding = (inputs.len() - FEATURES[0]) as f32 / (FEATURES[1] - FEATURES[0]) as f32;
        // A pull copies every weight, so beside a large embedding the pulls are fewer and stronger.
        let rows = self.plan.encoder.input_counts()[1] as u64;
        let interval = INTERVAL * (1 + rows / ROWS_PER_INTERVAL);
        let is_due = self.state.clock.updates.is_multiple_of(interval);
        let moved = interval as f32 * self.state.clock.learning_rate(&self.plan.schedule) as f32;
        let pull = self.plan.feature_decay * sparsity.share * crowding.min(1.0) * moved;
        let (Approximator::Network { graph, .. }, true) = (&self.plan.model, is_due && pull > 0.0)
        else {
            return Ok(());
        };
        let Some(first) = graph.layers().find(|layer| layer.weight.shape.len() == 2) else {
            return Ok(());
        };
        // The features end both a row of input and a row of these weights.
        let width = first.fan_in();
        let columns: Vec<_> = idle.into_iter().map(|input| width + input - row).collect();
        let mut parameters = self.q.function.read(Part::Online)?;
        shrink(&mut parameters[first.weight.range.clone()], width, &columns, pull);
        self.q.function.write(Part::Online, &parameters)
    }
}

/// Takes `pull` off the root mean square of each of these columns.
fn shrink(weights: &mut [f32], width: usize, columns: &[usize], pull: f32) {
    let (mut sizes, rows) = (vec![0.0; columns.len()], (weights.len() / width) as f32);
    for row in weights.chunks_exact(width) {
        sizes.iter_mut().zip(columns).for_each(|(size, &at)| *size += row[at] * row[at] / rows);
    }
    let factors: Vec<_> = sizes.iter().map(|size| (1.0 - pull / size.sqrt()).max(0.0)).collect();
    for row in weights.chunks_exact_mut(width) {
        factors.iter().zip(columns).for_each(|(factor, &at)| row[at] *= factor);
    }
}

#[test]
fn the_chosen_columns_shrink_or_vanish_and_the_rest_are_left() {
    let mut weights = [0.1, 0.5, -4.0, 0.1, 0.5, 4.0];
    shrink(&mut weights, 3, &[1, 2], 1.0);
    assert_eq!(weights, [0.1, 0.0, -3.0, 0.1, 0.0, 3.0]);
}
