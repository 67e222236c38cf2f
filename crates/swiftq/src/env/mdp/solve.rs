//! Value iteration, and the exact worth of a policy.

use super::{Dynamics, Mdp, endless};
use crate::Result;
use crate::error::refuse;

/// A value has settled once a sweep changes it by less than this share of its size.
const SETTLED: f64 = 1e-14;
/// The most passes over the states, and the most states and transitions visited in all of them.
const MAX_SWEEPS: u64 = 10_000_000;
const MAX_VISITS: u64 = 100_000_000_000;

/// The exact values of an [`Mdp`]. They ignore its time limit, as Q-learning does.
#[derive(Clone, Debug)]
pub struct Solution {
    /// Each state's value, which is 0 where there is no action.
    pub values: Vec<f64>,
    /// Each state's action, which is 0 where there is none.
    pub policy: Vec<usize>,
    /// The mean value of the starting states.
    pub start_value: f64,
    mdp: Mdp,
}

impl Solution {
    /// The value of taking `action` in `state` and then following the policy, if that is legal.
    pub fn q(&self, state: usize, action: usize) -> Option<f64> {
        let dynamics = &self.mdp.dynamics;
        (state < dynamics.states && dynamics.is_legal(state, action))
            .then(|| dynamics.backup(state, action, &self.values, dynamics.gamma))
    }
}

impl Mdp {
    /// Finds the best values and a policy that earns them, by value iteration. With a `gamma` of 1,
    /// it is an error if the best play never ends.
    pub fn solve(&self) -> Result<Solution> {
        self.iterate(Choices { dynamics: &self.dynamics, policy: None })
    }

    /// The discounted values of `policy`, which gives an action for each state.
    pub fn evaluate(&self, policy: &[usize]) -> Result<Solution> {
        self.iterate(Choices::following(&self.dynamics, policy)?)
    }

    /// The mean undiscounted return of `policy` in episodes cut at `steps`: the score that an
    /// endless evaluation would report.
    pub fn expected_return(&self, policy: &[usize], steps: u64) -> Result<f64> {
        Choices::following(&self.dynamics, policy)?.total_reward(steps)
    }

    /// The highest mean undiscounted return in `steps`, for a player who knows how many are left.
    pub fn best_return(&self, steps: u64) -> Result<f64> {
        Choices { dynamics: &self.dynamics, policy: None }.total_reward(steps)
    }

    fn iterate(&self, choices: Choices) -> Result<Solution> {
        let dynamics = choices.dynamics;
        let values = choices.settle()?;
        let policy = if dynamics.gamma == 1.0 {
            endless::policy_that_ends(choices, &values)?
        } else {
            (0..dynamics.states)
                .map(|state| choices.best(state, &values, dynamics.gamma).0)
                .collect()
        };
        Ok(Solution { start_value: dynamics.at_start(&values), values, policy, mdp: self.clone() })
    }
}

impl Dynamics {
    /// `Q(s,a) = sum of p * (r + gamma * V(s'))`, where `V` is 0 past an episode's end.
    pub(super) fn backup(&self, state: usize, action: usize, values: &[f64], gamma: f64) -> f64 {
        self.successors(state, action).iter().fold(0.0, |sum, successor| {
            let later =
                if successor.terminated { 0.0 } else { values[successor.next_state as usize] };
            sum + successor.probability * (successor.reward + gamma * later)
        })
    }

    /// The size of the least reward: the scale on which to judge a value near 0.
    pub(super) fn least_reward(&self) -> f64 {
        let sizes = self.successors.iter().map(|successor| successor.reward.abs());
        sizes.filter(|&size| size > 0.0).reduce(f64::min).unwrap_or(1.0)
    }

    /// Where every step costs, values that start at 0 sink by one step's cost a sweep, while low
    /// ones are lifted along a whole path at once. Any guess then leads to the same answer.
    fn first_guess(&self) -> Vec<f64> {
        let costs = self.successors.iter().filter(|one| !one.terminated).map(|one| -one.reward);
        let steps = (self.states as f64).min(1.0 / (1.0 - self.gamma));
        let all_cost = costs.clone().all(|cost| cost > 0.0);
        vec![if all_cost { -steps * costs.fold(0.0, f64::max) } else { 0.0 }; self.states]
    }

    fn at_start(&self, values: &[f64]) -> f64 {
        self.start.iter().map(|&(state, probability)| probability * values[state]).sum()
    }

    fn max_sweeps(&self) -> u64 {
        MAX_SWEEPS.min(MAX_VISITS / (self.offsets.len() + self.successors.len()) as u64)
    }
}

/// The actions open in each state: every legal one, or a policy's alone.
#[derive(Clone, Copy)]
pub(super) struct Choices<'a> {
    pub(super) dynamics: &'a Dynamics,
    policy: Option<&'a [usize]>,
}

impl<'a> Choices<'a> {
    fn following(dynamics: &'a Dynamics, policy: &'a [usize]) -> Result<Self> {
        if policy.len() != dynamics.states {
            refuse!(
                "the policy has {} actions, but needs one for each of {} states",
                policy.len(),
                dynamics.states
            );
        }
        for (state, &action) in policy.iter().enumerate() {
            if dynamics.has_actions(state) && !dynamics.is_legal(state, action) {
                refuse!("the policy takes action {action} in state {state}, where it is not legal");
            }
        }
        Ok(Self { dynamics, policy: Some(policy) })
    }

    pub(super) fn open(self, state: usize) -> impl Iterator<Item = usize> {
        let range = match self.policy {
            Some(policy) => policy[state]..policy[state].saturating_add(1),
            None => 0..self.dynamics.actions,
        };
        range.filter(move |&action| self.dynamics.is_legal(state, action))
    }

    /// The first best action, and its value.
    fn best(self, state: usize, values: &[f64], gamma: f64) -> (usize, f64) {
        let valued = |action| (action, self.dynamics.backup(state, action, values, gamma));
        let better =
            |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
        self.open(state).map(valued).reduce(better).unwrap_or((0, 0.0))
    }

    /// Applies `V(s) = max Q(s,.)` in place until nothing changes.
    fn settle(self) -> Result<Vec<f64>> {
        let dynamics = self.dynamics;
        let (mut values, least_reward) = (dynamics.first_guess(), dynamics.least_reward());
        let mut growth = (dynamics.gamma == 1.0).then(|| endless::Growth::new(self)).transpose()?;
        for sweep in 1..=dynamics.max_sweeps() {
            let mut settled = true;
            for index in 0..dynamics.states {
                // Turning round each sweep carries news along a chain at once, whichever way it runs.
                let state = if sweep % 2 == 0 { index } else { dynamics.states - 1 - index };
                let (action, value) = self.best(state, &values, dynamics.gamma);
                settled &= (value - values[state]).abs() <= SETTLED * (value.abs() + least_reward);
                values[state] = value;
                if let Some(growth) = &mut growth {
                    growth.note(state, action);
                }
            }
            if settled {
                return Ok(values);
            }
            if let Some(growth) = growth.as_mut().filter(|_| sweep >= 32 && sweep.is_power_of_two())
            {
                growth.check(&values)?;
            }
        }
        refuse!(
            "the values had not settled after {} sweeps at gamma {}; use a lower gamma",
            dynamics.max_sweeps(),
            dynamics.gamma
        )
    }

    /// Backward induction from the last step.
    fn total_reward(self, steps: u64) -> Result<f64> {
        let dynamics = self.dynamics;
        if steps > dynamics.max_sweeps() {
            refuse!(
                "this MDP can be followed for at most {} steps, not {steps}",
                dynamics.max_sweeps()
            );
        }
        let (mut later, mut values) = (vec![0.0; dynamics.states], vec![0.0; dynamics.states]);
        for _ in 0..steps {
            for (state, value) in values.iter_mut().enumerate() {
                *value = self.best(state, &later, 1.0).1;
            }
            if values == later {
                break;
            }
            std::mem::swap(&mut values, &mut later);
        }
        Ok(dynamics.at_start(&later))
    }
}
