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

    /// The next of `minibatches` parts. Each epoch shuffles the rollout anew: step by step, or
    /// else in `runs` of steps that follow one another.
    pub(super) fn next_minibatch(
        &mut self,
        minibatches: usize,
        runs: bool,
        rng: &mut Rng,
    ) -> &[(Position, f32)] {
        let (index, count) = (self.taken % minibatches, self.frozen.len());
        if index == 0 && runs {
            self.frozen.sort_by_key(|(at, _)| (at.lane, at.index));
            let follows = |a: &Position, b: &Position| (a.lane, a.index + 1) == (b.lane, b.index);
            let mut runs: Vec<_> = self.frozen.chunk_by(|a, b| follows(&a.0, &b.0)).collect();
            runs.shuffle(rng);
            self.frozen = runs.concat();
        } else if index == 0 {
            self.frozen.shuffle(rng);
        }
        self.taken += 1;
        &self.frozen[index * count / minibatches..(index + 1) * count / minibatches]
    }

    pub(super) fn is_sound(&self, lanes: usize) -> bool {
        self.taken < usize::MAX / 2
            && self.frozen.iter().all(|(at, _)| at.lane < lanes && at.index < 1 << 60)
    }
}

impl Trainer {
    /// Works out the λ-return of the oldest `size` unused transitions, from the newest backwards.
    pub(super) fn freeze_returns(&mut self, size: usize, lambda: f32) -> Result<()> {
        let (plan, state, batch) = (&self.plan, &mut self.state, &mut self.batch);
        let mut positions: Vec<_> = state.unused.drain(..size.min(state.unused.len())).collect();
        positions.retain(|&at| {
            state.memory.holds(at) && (plan.cell.is_none() || state.bookmarks.covers(at))
        });
        if plan.cell.is_some() {
            positions.sort_by_key(|position| position.lane);
        }
        let (actions, unit) = (plan.head.actions, self.q.scales.unit());
        let shaping = self.q.scales.rewards.shaping(plan.gamma);
        // Each lane's latest result. A truncation leaves a gap in the indices, which ends the chain.
        let mut later: Vec<Option<(u64, f32)>> = vec![None; plan.lanes];
        state.rollout = Rollout::default();
        for positions in positions.rchunks(CHUNK) {
            let (next, rows) = if plan.cell.is_some() {
                let (length, returns) = (plan.sequence_length, (1, plan.gamma, shaping));
                state.bookmarks.read_runs(&state.memory, positions, length, returns, batch);
                (&batch.obs, batch.sequences.pasts.len())
            } else {
                state.memory.read(positions, 1, plan.gamma, shaping, batch);
                (&batch.next_obs, positions.len())
            };
            let (values, _) = self.q.values(
                plan,
                (next.view(), &batch.sequences.pasts),
                rows,
                state.clock.steps,
            )?;
            for (i, (&position, transition)) in
                positions.iter().zip(&batch.transitions).enumerate().rev()
            {
                let [_, row] = batch.rows_of(i);
                let values = &values[row * actions..][..actions];
                let mask = batch.next_obs.mask.get(i * actions..(i + 1) * actions).unwrap_or(&[]);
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

#[cfg(test)]
mod tests {
    use swiftq_nn::Part;

    use super::*;
    use crate::env::{EnvSpec, LaneStep, Observation, Space, Step};
    use crate::options::plan::Plan;
    use crate::options::{Experience, Options};

    /// A table of four states, where the best value in state `s` is `4 s`, with each lane in its
    /// first state. The table counts in units of 2, which returns must not.
    fn trainer(gamma: f64, first: &[u8]) -> Trainer {
        let env = EnvSpec::new(Space::discrete(4), Space::discrete(2));
        let options = Options::new().preset("tabular").experience(Experience::Rollout);
        let options = options.n_envs(first.len()).rollout_steps(300).gamma(gamma);
        let mut trainer =
            Trainer::new(Plan::new(&options.resolve(&env).unwrap(), &env).unwrap()).unwrap();
        let table = [0.0, -1.0, 1.0, 2.0, 4.0, 0.0, -3.0, 6.0];
        trainer.q.function.write(Part::Online, &table).unwrap();
        trainer.q.scales.unit = Some(2.0);
        let starts = first.iter().map(|&state| then_start(LaneStep::default(), state));
        trainer.store(&mut starts.collect::<Vec<_>>()).unwrap();
        trainer
    }

    fn obs(state: u8) -> Observation {
        Observation { values: vec![state.into()], ..Observation::default() }
    }

    fn to(state: u8, step: Step) -> LaneStep {
        LaneStep { step: Some(step), next_obs: obs(state), ..LaneStep::default() }
    }

    fn then_start(lane: LaneStep, state: u8) -> LaneStep {
        LaneStep { started: true, first_obs: obs(state), ..lane }
    }

    /// One lane's frozen returns, oldest first.
    fn returns(trainer: &Trainer, lane: usize) -> Vec<f32> {
        let frozen = trainer.state.rollout.frozen.iter().rev();
        frozen.filter(|(position, _)| position.lane == lane).map(|&(_, frozen)| frozen).collect()
    }

    #[test]
    fn each_lane_has_its_own_chain_of_returns_which_ends_with_an_episode() {
        let mut trainer = trainer(0.5, &[0, 1]);
        let paying = |reward| Step::new(reward, false);
        let (terminal, truncated) = (Step::new(2.0, true), Step { truncated: true, ..paying(6.0) });
        for mut lanes in [
            [to(1, paying(1.0)), to(2, paying(8.0))],
            [then_start(to(3, terminal), 2), then_start(to(3, truncated), 0)],
            [to(3, paying(3.0)), to(2, paying(1.0))],
            [to(1, paying(4.0)), to(0, paying(-2.0))],
            [to(2, paying(100.0)), to(3, paying(200.0))],
        ] {
            trainer.store(&mut lanes).unwrap();
        }
        trainer.freeze_returns(8, 0.25).unwrap();
        // G = r + 0.5 (0.75 V' + 0.25 G'), worked out from the end. In lane 0:
        //   the rollout's end      4 + 0.5 * 4                     = 6
        //                          3 + 0.5 (0.75 * 12 + 0.25 * 6)  = 8.25
        //   a termination          2                               = 2
        //                          1 + 0.5 (0.75 * 4 + 0.25 * 2)   = 2.75
        assert_eq!(returns(&trainer, 0), [2.75, 2.0, 8.25, 6.0]);
        // In lane 1:
        //   the rollout's end     -2 + 0.5 * 0                     = -2
        //                          1 + 0.5 (0.75 * 8 + 0.25 * -2)  = 3.75
        //   a truncation           6 + 0.5 * 12                    = 12
        //                          8 + 0.5 (0.75 * 8 + 0.25 * 12)  = 12.5
        assert_eq!(returns(&trainer, 1), [12.5, 12.0, 3.75, -2.0]);

        // The fifth step was left for the next rollout.
        trainer.freeze_returns(8, 0.25).unwrap();
        assert_eq!([returns(&trainer, 0), returns(&trainer, 1)], [[104.0], [206.0]]);
    }

    #[test]
    fn a_chain_runs_on_from_one_chunk_to_the_next() {
        let (mut trainer, length) = (trainer(1.0, &[0]), CHUNK + 10);
        (0..length).for_each(|_| trainer.store(&mut [to(0, Step::new(1.0, false))]).unwrap());
        trainer.freeze_returns(length, 1.0).unwrap();
        let steps_left: Vec<_> = (1..=length).rev().map(|left| left as f32).collect();
        assert_eq!(returns(&trainer, 0), steps_left);
    }
}
