//! The actions among which a solver may choose.

use super::dynamics::Dynamics;
use crate::Result;
use crate::error::refuse;

/// The actions open in each state: every legal one, or a policy's alone.
#[derive(Clone, Copy)]
pub(super) struct Choices<'a> {
    pub(super) dynamics: &'a Dynamics,
    pub(super) policy: Option<&'a [usize]>,
}

impl<'a> Choices<'a> {
    pub(super) fn following(dynamics: &'a Dynamics, policy: &'a [usize]) -> Result<Self> {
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
    pub(super) fn best(self, state: usize, values: &[f64], gamma: f64) -> (usize, f64) {
        let valued = |action| (action, self.dynamics.backup(state, action, values, gamma));
        let better =
            |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
        self.open(state).map(valued).reduce(better).unwrap_or((0, 0.0))
    }
}
