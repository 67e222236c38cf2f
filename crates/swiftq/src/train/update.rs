//! Steps 3 and 4 of the loop: draw transitions, and fit the Q-function to their targets.

use super::Trainer;
use crate::memory::SampledTransition;
use crate::options::plan::{Approximator, Plan, Sampling};
use crate::{Error, Result};

/// Beside extreme rewards, a transition whose error is n times this is drawn n times as often, and
/// counts an nth as much. A rare jackpot is then a steady pull, and not a jolt that gets clipped.
const LARGE_ERROR: f32 = 10.0;

impl Trainer {
    pub(super) fn update(&mut self) -> Result<()> {
        self.positions.clear();
        self.q.objective.clear();
        let state = &mut self.state;
        match self.plan.experience {
            Sampling::Online => {
                self.positions
                    .extend(state.unused.pop_front().filter(|&newest| state.memory.holds(newest)));
                self.fit(1)
            }
            Sampling::Replay { .. } if state.memory.is_empty() => Ok(()),
            Sampling::Replay { batch_size, n_steps, priority_alpha } => {
                match &mut state.priorities {
                    Some(priorities) => priorities.sample(
                        &state.memory,
                        batch_size,
                        &mut state.sampler,
                        &mut self.positions,
                    ),
                    None => {
                        state.memory.sample(batch_size, &mut state.sampler, &mut self.positions)
                    }
                }
                self.fit(n_steps)?;
                if self.plan.feature_decay > 0.0 {
                    self.resist_memorising()?;
                }
                if let Some(priorities) = &mut self.state.priorities {
                    let errors = &mut self.q.objective.surprises;
                    if priority_alpha.is_none() {
                        errors
                            .iter_mut()
                            .for_each(|error| *error = (*error / LARGE_ERROR).max(1.0));
                    }
                    priorities.update(errors, priority_alpha.unwrap_or(1.0));
                }
                if self.plan.normalize_values && self.plan.can_stretch() {
                    self.watch_update();
                }
                Ok(())
            }
            Sampling::Rollout { size, epochs, minibatches, lambda } => {
                if state.rollout.is_spent(epochs * minibatches) {
                    self.freeze_returns(size, lambda)?;
                }
                let state = &mut self.state;
                state.rollout.next_minibatch(
                    minibatches,
                    &state.memory,
                    &mut state.sampler,
                    &mut self.positions,
                );
                self.fit(0)
            }
        }
    }

    /// Learns from the transitions at `self.positions`. With `n_steps` 0, their targets are the
    /// rollout's frozen returns.
    fn fit(&mut self, n_steps: usize) -> Result<()> {
        let (plan, state, batch) = (&self.plan, &mut self.state, &mut self.batch);
        if self.positions.is_empty() {
            return Ok(());
        }
        state.memory.read(
            &self.positions,
            n_steps,
            plan.gamma,
            self.q.scales.rewards.shaping(plan.gamma),
            batch,
        );
        if let Some(priorities) = &state.priorities {
            let beta = if self.q.scales.stretched {
                1.0
            } else {
                state.clock.priority_beta(&plan.schedule)
            };
            let weights = priorities.weights(beta as f32);
            batch
                .transitions
                .iter_mut()
                .zip(weights)
                .for_each(|(transition, weight)| transition.weight = weight);
        }
        if n_steps == 0 {
            for (transition, frozen) in batch.transitions.iter_mut().zip(state.rollout.returns()) {
                (transition.reward, transition.discount) = (*frozen, 0.0);
            }
        }
        let (unit, centre) = (self.q.scales.unit(), self.q.scales.centre);
        // With Q = centre + unit * q, the target for q is this reward plus the discounted next q.
        for SampledTransition { reward, discount, .. } in &mut batch.transitions {
            *reward = (*reward - (1.0 - *discount) * centre) / unit;
        }

        let (rate, count) =
            (state.clock.learning_rate(&plan.schedule) as f32, batch.transitions.len());
        // A table learns from one transition at a time.
        let rows = if matches!(plan.model, Approximator::Table { .. }) { 1 } else { count };
        let mut norm = 0.0;
        for start in (0..count).step_by(rows) {
            norm = self.q.fit(plan, batch, start..start + rows, rate)?.ok_or_else(|| {
                let surprises = &self.q.objective.surprises;
                let worst = (0..surprises.len())
                    .max_by(|&a, &b| surprises[a].abs().total_cmp(&surprises[b].abs()));
                diverged(
                    plan,
                    state.clock.steps,
                    self.positions[worst.unwrap_or(0)].lane,
                    "the error or its gradient",
                )
            })?;
        }
        state.tally.count_update(&self.q.objective, [unit, self.q.scales.level(plan, 0.5)], norm);
        Ok(())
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
