//! What a gamma of 1 needs: with no discount, values mean something only if play comes to an end.

use std::collections::VecDeque;

use super::choices::Choices;
use crate::Result;
use crate::error::refuse;

/// Values that differ by less than this share of their size count as equal.
const TIE: f64 = 1e-11;

fn ends(choices: Choices, state: usize, action: usize) -> bool {
    let successors = choices.dynamics.successors(state, action);
    successors.iter().any(|successor| successor.terminated)
}

/// Whether an action stays put and pays nothing, as in a textbook's absorbing state.
fn rests(choices: Choices, state: usize, action: usize) -> bool {
    let successors = choices.dynamics.successors(state, action);
    successors
        .iter()
        .all(|successor| successor.next_state as usize == state && successor.reward == 0.0)
}

/// For each state, an `allowed` action that brings it nearer to an ending, or failing that to an
/// action that is `enough`. The error is a state that can reach neither.
fn ways_out(
    choices: Choices,
    allowed: impl Fn(usize, usize) -> bool,
    enough: impl Fn(usize, usize) -> bool,
) -> Result<Vec<usize>, usize> {
    let dynamics = choices.dynamics;
    let pairs = || {
        let pairs_of = |state| choices.open(state).map(move |action| (state, action));
        (0..dynamics.states).flat_map(pairs_of).filter(|&(state, action)| allowed(state, action))
    };
    let mut arrivals = Vec::new();
    for (state, action) in pairs() {
        let successors = dynamics.successors(state, action).iter();
        arrivals.extend(successors.map(|to| (to.next_state, state as u32, action as u32)));
    }
    arrivals.sort_unstable();
    let mut ways = vec![None; dynamics.states];
    let mut spread = |is_exit: &dyn Fn(usize, usize) -> bool| {
        let mut queue: VecDeque<_> =
            pairs().filter(|&(state, action)| is_exit(state, action)).collect();
        while let Some((state, action)) = queue.pop_front() {
            if ways[state].is_none() {
                ways[state] = Some(action);
                let first = arrivals.partition_point(|arrival| (arrival.0 as usize) < state);
                let from =
                    arrivals[first..].iter().take_while(|arrival| arrival.0 as usize == state);
                queue.extend(from.map(|&(_, state, action)| (state as usize, action as usize)));
            }
        }
    };
    spread(&|state, action| ends(choices, state, action));
    spread(&enough);
    let way =
        |state: usize| if dynamics.has_actions(state) { ways[state].ok_or(state) } else { Ok(0) };
    (0..dynamics.states).map(way).collect()
}

/// A best policy that does not dawdle. A loop that pays nothing ties with the way to the goal, so
/// the first best action may never arrive.
pub(super) fn policy_that_ends(choices: Choices, values: &[f64]) -> Result<Vec<usize>> {
    let least_reward = choices.dynamics.least_reward();
    let ties = |a: f64, b: f64| (a - b).abs() <= TIE * (a.abs() + least_reward);
    let is_best =
        |state, action| ties(values[state], choices.dynamics.backup(state, action, values, 1.0));
    let stops = |state, action| rests(choices, state, action) && ties(values[state], 0.0);
    ways_out(choices, is_best, stops).or_else(|state| {
        refuse!(
            "at gamma 1 value iteration cannot value state {state}, from which play can put off the \
             end for ever at no cost; use a gamma below 1"
        )
    })
}

/// Notices values that rise without limit, long before the sweeps run out.
pub(super) struct Growth<'a> {
    choices: Choices<'a>,
    earlier: Vec<f64>,
    /// Whether each state and action has been chosen since `earlier`.
    chosen: Vec<bool>,
}

impl<'a> Growth<'a> {
    /// Refuses a state with no way out, whose value could only fall or rise for ever.
    pub(super) fn new(choices: Choices<'a>) -> Result<Self> {
        if let Err(state) =
            ways_out(choices, |_, _| true, |state, action| rests(choices, state, action))
        {
            refuse!(
                "at gamma 1 values converge only if episodes end, and none does from state {state}; \
                 use a gamma below 1"
            );
        }
        let dynamics = choices.dynamics;
        let chosen = vec![false; dynamics.states * dynamics.actions];
        Ok(Self { choices, earlier: vec![0.0; dynamics.states], chosen })
    }

    pub(super) fn note(&mut self, state: usize, action: usize) {
        self.chosen[state * self.choices.dynamics.actions + action] = true;
    }

    /// If the actions chosen kept play among states that all gained value, they will do so again.
    pub(super) fn check(&mut self, values: &[f64]) -> Result<()> {
        let chosen = |state, action| self.chosen[state * self.choices.dynamics.actions + action];
        let level =
            |state: usize, _| values[state] - self.earlier[state] <= TIE * values[state].abs();
        if let Err(state) = ways_out(self.choices, chosen, level) {
            refuse!(
                "at gamma 1 the values do not converge: from state {state}, a loop pays for ever; \
                 use a gamma below 1"
            );
        }
        self.earlier.copy_from_slice(values);
        self.chosen.fill(false);
        Ok(())
    }
}
