//! The three ways to draw a minibatch: the newest transition, replay, or a part of a rollout.

use super::Trainer;
use crate::Result;
use crate::env::Lanes;
use crate::memory::{Aim, Shaping};
use crate::options::plan::Sampling;

impl Trainer {
    /// Fills `self.positions` and `self.batch`, which stay empty if there is nothing to learn from.
    #[inline]
    pub(super) fn sample(&mut self, env: Option<&mut (dyn Lanes + '_)>) -> Result<()> {
        self.positions.clear();
        match self.plan.experience {
            Sampling::Online => self.sample_newest(),
            Sampling::Replay { batch_size, n_steps, .. } => {
                match self.plan.cell {
                    None => self.sample_replay(batch_size, n_steps, env)?,
                    Some(_) => self.sample_sequences(batch_size, n_steps),
                }
                self.weigh();
            }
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
        let memory = &self.state.memory;
        self.positions.extend(self.state.unused.pop_front().filter(|&newest| memory.holds(newest)));
        self.read(self.positions.len(), 1);
    }

    /// Fills the batch from this many of the positions.
    #[inline]
    fn read(&mut self, count: usize, n_steps: usize) {
        let (shaping, Self { plan, state, positions, batch, .. }) = (self.shaping(), &mut *self);
        state.memory.read(&positions[..count], n_steps, plan.gamma, shaping, batch);
        self.excuse_live_moves();
    }

    /// How rewards are read, with dead moves marked.
    #[inline]
    pub(super) fn shaping(&self) -> Shaping {
        let Self { plan, q, state, .. } = self;
        Shaping {
            dead_moves: (plan.gamma < 1.0).then_some([plan.idle_margin, state.idling.least_reward]),
            ..q.scales.rewards.shaping(plan.gamma)
        }
    }

    /// A move was marked as dead on storing, and its action may have shown signs of life since.
    #[inline]
    pub(super) fn excuse_live_moves(&mut self) {
        for transition in self.batch.transitions.iter_mut().filter(|row| row.aim != Aim::Equal) {
            if !self.state.idling.is_sure(transition.action) {
                transition.aim = Aim::Equal;
            }
        }
    }

    /// Fills the batch from the positions, the last of which give way to steps of the best episode.
    #[inline]
    fn read_with_best_episode(&mut self, n_steps: usize) {
        let (state, mut first) = (&mut self.state, self.positions.len());
        for _ in 0..self.plan.best_episode_rows {
            if let Some(position) = state.best_episode.draw(&state.memory, &mut state.sampler) {
                first -= 1;
                self.positions[first] = position;
            }
        }
        self.read(first, n_steps);
        let Self { plan, q, state, positions, batch, .. } = self;
        for &position in &positions[first..] {
            state.memory.read_as_bound(
                position,
                plan.gamma,
                q.scales.rewards.shaping(plan.gamma),
                batch,
            );
        }
    }

    #[inline]
    fn sample_replay(
        &mut self,
        count: usize,
        n_steps: usize,
        env: Option<&mut (dyn Lanes + '_)>,
    ) -> Result<()> {
        let Self { plan, state, positions, .. } = self;
        let (memory, rng) = (&state.memory, &mut state.sampler);
        match &mut state.priorities {
            _ if memory.is_empty() => {}
            Some(priorities) => priorities.sample(memory, count, rng, positions),
            None => memory.sample(count, rng, positions),
        }
        let all = positions.len();
        match (&plan.hindsight, env) {
            (&Some((_, rows)), Some(env)) if all > 0 && state.hindsight.is_usable() => {
                self.read(all - rows, n_steps);
                if !self.relabel(all - rows, env)? {
                    self.read(all, n_steps);
                }
            }
            _ if all > 0 && state.priorities.is_none() => self.read_with_best_episode(n_steps),
            _ => self.read(all, n_steps),
        }
        Ok(())
    }

    /// Has each transition count for less if priorities made it more likely.
    #[inline]
    fn weigh(&mut self) {
        let Self { plan, q, state, batch, .. } = self;
        if let Some(priorities) = &state.priorities {
            let beta =
                if q.scales.stretched { 1.0 } else { state.clock.priority_beta(&plan.schedule) };
            let rows = batch.transitions.iter_mut().zip(priorities.weights(beta as f32));
            rows.for_each(|(transition, weight)| transition.weight = weight);
        }
    }

    fn sample_rollout(&mut self, minibatches: usize) {
        let Self { plan, state, positions, batch, .. } = self;
        let part =
            state.rollout.next_minibatch(minibatches, plan.cell.is_some(), &mut state.sampler);
        let held = part.iter().filter(|(position, _)| {
            state.memory.holds(*position)
                && (plan.cell.is_none() || state.bookmarks.covers(*position))
        });
        positions.extend(held.clone().map(|(position, _)| position));
        batch.clear();
        if plan.cell.is_none() {
            return held.for_each(|&(at, frozen)| state.memory.read_with_return(at, frozen, batch));
        }
        let returns = (1, plan.gamma, self.q.scales.rewards.shaping(plan.gamma));
        state.bookmarks.read_runs(&state.memory, positions, plan.sequence_length, returns, batch);
        for (transition, &(_, frozen)) in batch.transitions.iter_mut().zip(held) {
            (transition.reward, transition.discount) = (frozen, 0.0);
        }
    }
}
