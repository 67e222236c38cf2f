//! Value iteration, and the exact worth of a policy.

use super::choices::Choices;
use super::endless;
use super::process::Mdp;
use crate::Result;
use crate::error::refuse;

/// A value has settled once a sweep changes it by less than this share of its size.
const SETTLED: f64 = 1e-14;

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

impl Choices<'_> {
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
