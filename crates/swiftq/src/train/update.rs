//! One update: sample a minibatch, work out its targets and its loss, and take a gradient step.

use std::ops::Range;

use swiftq_nn::Batch;

use super::Trainer;
use crate::env::{Obs, Observation};
use crate::memory::SampledTransition;
use crate::options::plan::{Approximator, Plan, Sampling, TargetRule};
use crate::{Error, Result};

/// Beside extreme rewards, a transition whose error is n times this is drawn n times as often, and
/// counts an nth as much. A rare jackpot is then a steady pull, and not a jolt that gets clipped.
const LARGE_ERROR: f32 = 10.0;

impl Trainer {
    pub(super) fn update(&mut self) -> Result<()> {
        self.sample()?;
        let count = self.batch.transitions.len();
        if count == 0 {
            return Ok(());
        }

        if self.has_centre() && self.q.function.fits() == 0 {
            self.place_centre();
        }

        // With Q = centre + unit * q, the target for q is this reward plus the discounted next q.
        let (unit, centre) = (self.q.scales.unit(), self.q.scales.centre);
        for SampledTransition { reward, discount, .. } in &mut self.batch.transitions {
            *reward = (*reward - (1.0 - *discount) * centre) / unit;
        }

        // A network learns from the whole minibatch at once, and a table from one row at a time.
        let rows = if matches!(self.plan.model, Approximator::Table { .. }) { 1 } else { count };
        let (rate, mut norm) = (self.state.clock.learning_rate(&self.plan.schedule) as f32, 0.0);
        self.q.objective.errors.clear();
        for start in (0..count).step_by(rows) {
            norm = self.fit(start..start + rows, rate)?.ok_or_else(|| self.overflow())?;
        }

        let level = self.q.scales.level(&self.plan, 0.5);
        self.state.tally.count_update(&self.q.objective.errors, [unit, level], norm);
        self.adapt_to_errors()
    }

    /// One gradient step on these `rows` of the minibatch. Gives its norm, or `None` if it diverged.
    #[inline]
    fn fit(&mut self, rows: Range<usize>, rate: f32) -> Result<Option<f32>> {
        let Self { plan, q, batch, .. } = self;
        let (encoder, scaling, count) =
            (&plan.encoder, q.scales.scaling(), batch.transitions.len());
        let [obs, next_obs] = [&batch.obs, &batch.next_obs].map(|all| some_rows(all, count, &rows));

        // The forward passes are Q(s, ·), and Q(s', ·) by each network that the target needs.
        let [now, next] = &mut q.rows;
        let learned = encoder.encode(obs, rows.len(), scaling, now);
        let next = (plan.bootstrap != TargetRule::Frozen)
            .then(|| encoder.encode(next_obs, rows.len(), scaling, next));
        let passes = Batch {
            learned,
            online: next.filter(|_| plan.bootstrap != TargetRule::Target),
            target: next.filter(|_| plan.bootstrap != TargetRule::Online),
        };

        // The device runs them, and the objective turns their outputs into the targets
        // y = r + γ Q(s', a'), the loss on y - Q(s, a) and its gradient. The device then steps.
        let (head, transitions) = (q.scales.head(plan), &batch.transitions[rows]);
        q.function.fit(passes, rate, &mut |outputs, gradient| {
            q.objective.gradient(&head, transitions, next_obs.mask, outputs, gradient)
        })
    }

    /// Passes the errors on a replayed minibatch to all that follows them: the decay of useless
    /// features, the priorities and the scale of values.
    #[inline]
    fn adapt_to_errors(&mut self) -> Result<()> {
        let Sampling::Replay { priority_alpha, .. } = self.plan.experience else { return Ok(()) };
        if self.plan.feature_decay > 0.0 {
            self.resist_memorising()?;
        }
        if let Some(priorities) = &mut self.state.priorities {
            let errors = &mut self.q.objective.errors.surprises;
            if priority_alpha.is_none() {
                errors.iter_mut().for_each(|error| *error = (*error / LARGE_ERROR).max(1.0));
            }
            priorities.update(errors, priority_alpha.unwrap_or(1.0));
        }
        if self.has_centre() {
            self.watch_update();
        }
        Ok(())
    }

    /// The error for a fit that diverged, which names the lane of its worst row.
    #[cold]
    fn overflow(&self) -> Error {
        let surprises = &self.q.objective.errors.surprises;
        let worst =
            (0..surprises.len()).max_by(|&a, &b| surprises[a].abs().total_cmp(&surprises[b].abs()));
        let lane = self.positions[worst.unwrap_or(0)].lane;
        diverged(&self.plan, self.steps(), lane, "the error or its gradient")
    }
}

pub(super) fn diverged(plan: &Plan, step: u64, lane: usize, what: &str) -> Error {
    let off = [
        ("normalize_observations", plan.normalize_observations),
        ("normalize_values", plan.normalize_values),
    ];
    let off = off.into_iter().filter(|(_, on)| !on && !plan.encoder.table);
    let others: String = off.map(|(name, _)| format!(", or turn on `{name}`")).collect();
    Error::Diverged(format!(
        "step {step}, lane {lane}: learning diverged, and {what} overflowed; lower `learning_rate`{others}"
    ))
}

#[inline]
fn some_rows<'a>(all: &'a Observation, count: usize, rows: &Range<usize>) -> Obs<'a> {
    fn part<'a, T>(all: &'a [T], count: usize, rows: &Range<usize>) -> &'a [T] {
        let width = all.len() / count;
        &all[rows.start * width..rows.end * width]
    }
    if rows.len() == count {
        return all.view();
    }
    Obs {
        values: part(&all.values, count, rows),
        bytes: part(&all.bytes, count, rows),
        mask: part(&all.mask, count, rows),
    }
}
