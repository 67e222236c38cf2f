//! One update: sample a minibatch, work out its targets and its loss, and take a gradient step.

use swiftq_nn::{Batch, Inputs};

use super::Trainer;
use crate::env::Lanes;
use crate::head::Evidence;
use crate::memory::SampledTransition;
use crate::options::plan::{Approximator, Plan, Sampling, TargetRule};
use crate::{Error, Result};

/// Beside extreme rewards, a transition whose error is n times this is drawn n times as often, and
/// counts an nth as much. A rare jackpot is then a steady pull, and not a jolt that gets clipped.
const LARGE_ERROR: f32 = 10.0;

impl Trainer {
    /// `env` is asked only what steps would have earned under other goals.
    pub(super) fn update(&mut self, env: Option<&mut (dyn Lanes + '_)>) -> Result<()> {
        self.sample(env)?;
        if self.batch.transitions.is_empty() {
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

        let rate = self.state.clock.learning_rate(&self.plan.schedule) as f32;
        let norm = match self.plan.cell {
            None => self.fit(rate)?,
            Some(cell) => self.fit_sequences(cell, rate)?,
        };
        let norm = norm.ok_or_else(|| self.overflow())?;

        let level = self.q.scales.level(&self.plan, 0.5);
        self.state.tally.count_update(&self.q.objective.errors, [unit, level], norm);
        self.adapt_to_errors()
    }

    /// Learns from the minibatch. Gives the gradient's norm, or `None` if it diverged.
    #[inline]
    fn fit(&mut self, rate: f32) -> Result<Option<f32>> {
        let Self { plan, q, batch, .. } = self;
        let (encoder, scaling, count) =
            (&plan.encoder, q.scales.scaling(), batch.transitions.len());
        let [now, next] = &mut q.rows;
        let now = encoder.encode(batch.obs.view(), count, scaling, now);
        let next = (plan.bootstrap != TargetRule::Frozen)
            .then(|| encoder.encode(batch.next_obs.view(), count, scaling, next));
        q.objective.errors.clear();

        // A network learns from the whole minibatch at once, and a table from one row at a time.
        let size = if matches!(plan.model, Approximator::Table { .. }) { 1 } else { count };
        let (head, mask_width) = (q.scales.head(plan), batch.next_obs.mask.len() / count);
        let mut norm = None;
        for (i, transitions) in batch.transitions.chunks(size).enumerate() {
            let masks = [&batch.obs, &batch.next_obs]
                .map(|obs| obs.mask.get(i * mask_width..(i + size) * mask_width).unwrap_or(&[]));
            let evidence = Evidence { transitions, masks, action_gap: plan.action_gap };
            let part = |all| if size == count { all } else { one_state(all, i) };

            // The forward passes are Q(s, ·), and Q(s', ·) by each network that the target needs.
            let passes = Batch {
                learned: part(now),
                online: next.filter(|_| plan.bootstrap != TargetRule::Target).map(part),
                target: next.filter(|_| plan.bootstrap != TargetRule::Online).map(part),
            };

            // The device runs them, and the objective turns their outputs into the targets
            // y = r + γ Q(s', a'), the loss on y - Q(s, a) and its gradient. The device then steps.
            norm = q.function.fit(passes, rate, &mut |outputs, gradient| {
                q.objective.gradient(&head, evidence, outputs, gradient)
            })?;
            if norm.is_none() {
                break;
            }
        }
        Ok(norm)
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

/// One row of a table's inputs.
#[inline]
fn one_state(all: Inputs<'_>, row: usize) -> Inputs<'_> {
    Inputs { rows: 1, floats: &all.floats[row..=row], ..all }
}
