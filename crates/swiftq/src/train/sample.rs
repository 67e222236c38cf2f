//! The three ways to draw a minibatch: the newest transition, replay, or a part of a rollout.

use super::Trainer;
use crate::Result;
use crate::options::plan::Sampling;

impl Trainer {
    /// Fills `self.positions` and `self.batch`, which stay empty if there is nothing to learn from.
    #[inline]
    pub(super) fn sample(&mut self) -> Result<()> {
        self.positions.clear();
        match self.plan.experience {
            Sampling::Online => self.sample_newest(),
            Sampling::Replay { batch_size, n_steps, .. } => self.sample_replay(batch_size, n_steps),
            Sampling::Rollout { size, epochs, minibatches, lambda } => {
                if self.state.rollout.is_spent(epochs * minibatches) {
                    self.freeze_returns(size, lambda)?;
                }
                self.sample_rollout(minibatches);
            }
        }
        Ok(())
    }

    #[inline]
    fn sample_newest(&mut self) {
        let Self { plan, q, state, positions, batch, .. } = self;
        positions.extend(state.unused.pop_front().filter(|&newest| state.memory.holds(newest)));
        state.memory.read(positions, 1, plan.gamma, q.scales.rewards.shaping(plan.gamma), batch);
    }

    #[inline]
    fn sample_replay(&mut self, count: usize, n_steps: usize) {
        let Self { plan, q, state, positions, batch, .. } = self;
        let (memory, rng) = (&state.memory, &mut state.sampler);
        match &mut state.priorities {
            _ if memory.is_empty() => {}
            Some(priorities) => priorities.sample(memory, count, rng, positions),
            None => memory.sample(count, rng, positions),
        }
        memory.read(positions, n_steps, plan.gamma, q.scales.rewards.shaping(plan.gamma), batch);
        if let Some(priorities) = &state.priorities {
            let beta =
                if q.scales.stretched { 1.0 } else { state.clock.priority_beta(&plan.schedule) };
            let rows = batch.transitions.iter_mut().zip(priorities.weights(beta as f32));
            rows.for_each(|(transition, weight)| transition.weight = weight);
        }
    }

    fn sample_rollout(&mut self, minibatches: usize) {
        let Self { state, positions, batch, .. } = self;
        batch.clear();
        for &(position, frozen) in state.rollout.next_minibatch(minibatches, &mut state.sampler) {
            if state.memory.holds(position) {
                positions.push(position);
                state.memory.read_with_return(position, frozen, batch);
            }
        }
    }
}
