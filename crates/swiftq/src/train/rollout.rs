//! PQN's experience (Gallici et al. 2024): λ-returns frozen once for each rollout, and then fitted
//! in shuffled minibatches for a few epochs.

use rand::seq::SliceRandom;

use super::Trainer;
use crate::memory::Position;
use crate::{Result, Rng, target};

/// The most next observations that are valued at once.
const CHUNK: usize = 256;

#[derive(Default)]
pub(super) struct Rollout {
    /// Each transition, with its return in the reward's units.
    pub(super) frozen: Vec<(Position, f32)>,
    /// The minibatches taken from it.
    pub(super) taken: usize,
}

impl Rollout {
    pub(super) fn is_spent(&self, updates: usize) -> bool {
        self.taken.is_multiple_of(updates)
    }

    /// The next of `minibatches` parts. Each epoch shuffles the rollout anew.
    pub(super) fn next_minibatch(
        &mut self,
        minibatches: usize,
        rng: &mut Rng,
    ) -> &[(Position, f32)] {
        let (index, count) = (self.taken % minibatches, self.frozen.len());
        if index == 0 {
            self.frozen.shuffle(rng);
        }
        self.taken += 1;
        &self.frozen[index * count / minibatches..(index + 1) * count / minibatches]
    }

    pub(super) fn is_sound(&self, lanes: usize) -> bool {
        self.taken < usize::MAX / 2 && self.frozen.iter().all(|(position, _)| position.lane < lanes)
    }
}

impl Trainer {
    /// Works out the λ-return of the oldest `size` unused transitions, from the newest backwards.
    pub(super) fn freeze_returns(&mut self, size: usize, lambda: f32) -> Result<()> {
        let (plan, state, batch) = (&self.plan, &mut self.state, &mut self.batch);
        let newest_first = state.unused.drain(..size.min(state.unused.len())).rev();
        let positions: Vec<_> =
            newest_first.filter(|&position| state.memory.holds(position)).collect();
        let (actions, unit) = (plan.head.actions, self.q.scales.unit());
        // Each lane's latest result. A truncation leaves a gap in the indices, which ends the chain.
        let mut later: Vec<Option<(u64, f32)>> = vec![None; plan.lanes];
        state.rollout = Rollout::default();
        for positions in positions.chunks(CHUNK) {
            state.memory.read(
                positions,
                1,
                plan.gamma,
                self.q.scales.rewards.shaping(plan.gamma),
                batch,
            );
            let values =
                self.q.values(plan, batch.next_obs.view(), positions.len(), state.clock.steps)?;
            for (row, (&position, transition)) in
                positions.iter().zip(&batch.transitions).enumerate()
            {
                let span = row * actions..(row + 1) * actions;
                let (values, mask) =
                    (&values[span.clone()], batch.next_obs.mask.get(span).unwrap_or(&[]));
                let (reward, discount) = (transition.reward, transition.discount);
                let one_step = target::td_target(reward, discount * unit, values, values, mask);
                let next = later[position.lane].filter(|&(index, _)| index == position.index + 1);
                let frozen = target::lambda_return(
                    one_step,
                    reward,
                    discount,
                    lambda,
                    next.map(|(_, frozen)| frozen),
                );
                later[position.lane] = Some((position.index, frozen));
                state.rollout.frozen.push((position, frozen));
            }
        }
        Ok(())
    }
}
