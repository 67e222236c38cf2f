//! What users write to define an MDP, and its checks.

use std::sync::Arc;

use super::dynamics::{Dynamics, Successor};
use super::process::Mdp;
use crate::error::refuse;
use crate::{Error, Result, Space};

const MAX_STATES: usize = 1 << 24;
const MAX_PAIRS: usize = 1 << 26;
const MAX_TRANSITIONS: usize = 1 << 26;
const MAX_REWARD: f64 = 1e30;
/// How far probabilities may sum from 1. It admits those rounded to single precision.
const ROUNDING: f64 = 1e-6;

/// One thing that can follow an action in a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// The state before.
    pub state: usize,
    /// The action taken.
    pub action: usize,
    /// The state after.
    pub next_state: usize,
    /// The mean reward.
    pub reward: f64,
    /// Its chance. Those of one state and action must sum to 1.
    pub probability: f64,
    /// The standard deviation of normal noise added to the reward.
    pub reward_noise: f64,
    /// Whether it ends the episode.
    pub terminated: bool,
}

impl Transition {
    /// A transition that is certain, has no noise, and does not end the episode.
    pub fn new(state: usize, action: usize, next_state: usize, reward: f64) -> Self {
        let (probability, reward_noise, terminated) = (1.0, 0.0, false);
        Self { state, action, next_state, reward, probability, reward_noise, terminated }
    }

    /// Sets its chance.
    pub fn with_probability(self, probability: f64) -> Self {
        Self { probability, ..self }
    }

    /// Sets the standard deviation of its reward.
    pub fn with_noise(self, reward_noise: f64) -> Self {
        Self { reward_noise, ..self }
    }

    /// Makes it end the episode.
    pub fn ending(self) -> Self {
        Self { terminated: true, ..self }
    }

    fn check(&self, states: usize, actions: usize) -> Result<()> {
        let Self { state, action, next_state, reward, probability, reward_noise, .. } = *self;
        if state.max(next_state) >= states {
            refuse!("there is no state {}; they are 0 to {}", state.max(next_state), states - 1);
        }
        if action >= actions {
            refuse!("there is no action {action}; they are 0 to {}", actions - 1);
        }
        if !(0.0..=1.0 + ROUNDING).contains(&probability) {
            refuse!("the probability must be from 0 to 1, not {probability}");
        }
        if !(-MAX_REWARD..=MAX_REWARD).contains(&reward) {
            refuse!("the reward must be a number within ±{MAX_REWARD:e}, not {reward:e}");
        }
        if !(0.0..=MAX_REWARD).contains(&reward_noise) {
            refuse!("the reward noise must be from 0 to {MAX_REWARD:e}, not {reward_noise:e}");
        }
        Ok(())
    }
}

/// The parts of an [`Mdp`].
#[derive(Clone, Debug, PartialEq)]
pub struct MdpDefinition {
    /// How many states, numbered from 0. At most 2^24.
    pub states: usize,
    /// How many actions, numbered from 0. At most 2^16, and states times actions at most 2^26.
    pub actions: usize,
    /// In any order, at most 2^26. An action with none in a state is illegal there, and is masked.
    pub transitions: Vec<Transition>,
    /// Each state that an episode may start in, with its probability.
    pub start: Vec<(usize, f64)>,
    /// The discount, from 0 to 1.
    pub gamma: f64,
    /// The steps after which an episode is truncated.
    pub time_limit: Option<u64>,
    /// A name for each action, or none.
    pub action_names: Vec<String>,
}

impl MdpDefinition {
    /// A definition with no transitions yet and no time limit, which starts in state 0.
    pub fn new(states: usize, actions: usize, gamma: f64) -> Self {
        Self {
            states,
            actions,
            transitions: Vec::new(),
            start: vec![(0, 1.0)],
            gamma,
            time_limit: None,
            action_names: Vec::new(),
        }
    }

    fn check(&self) -> Result<()> {
        let Self { states, actions, gamma, .. } = *self;
        let within = |what: &str, count: usize, most: usize| {
            if !(1..=most).contains(&count) {
                refuse!("an MDP must have from 1 to {most} {what}, not {count}");
            }
            Ok(())
        };
        within("states", states, MAX_STATES)?;
        within("actions", actions, Space::MAX_ACTIONS)?;
        within("pairs of a state and an action", states.saturating_mul(actions), MAX_PAIRS)?;
        within("transitions", self.transitions.len(), MAX_TRANSITIONS)?;
        if !(0.0..=1.0).contains(&gamma) {
            refuse!("gamma must be from 0 to 1, not {gamma}");
        }
        if self.time_limit == Some(0) {
            refuse!("the time limit must be at least 1 step; leave it out for none");
        }
        if ![0, actions].contains(&self.action_names.len()) {
            refuse!("there are {} action names for {actions} actions", self.action_names.len());
        }
        self.transitions.iter().enumerate().try_for_each(|(index, transition)| {
            let locate = |error| Error::Input(format!("transition {index}: {error}"));
            transition.check(states, actions).map_err(locate)
        })
    }
}

impl Mdp {
    /// Checks a definition, and makes the process.
    pub fn new(definition: MdpDefinition) -> Result<Self> {
        definition.check()?;
        let MdpDefinition { states, actions, transitions, start, gamma, time_limit, action_names } =
            definition;
        let (offsets, successors) = group(transitions, states, actions)?;
        let start = check_start(start, states)?;
        let add = |total: &mut f64, (_, probability): &(usize, f64)| {
            *total += probability;
            Some(*total)
        };
        let mut dynamics = Dynamics {
            states,
            actions,
            offsets,
            successors,
            start_totals: start.iter().scan(0.0, add).collect(),
            start,
            masked: false,
            gamma,
            time_limit,
            action_names,
        };
        dynamics.masked = (0..states).any(|state| {
            dynamics.has_actions(state) && dynamics.legal_actions(state).count() < actions
        });
        check_dead_ends(&dynamics)?;
        Ok(Self { state: dynamics.start[0].0, dynamics: Arc::new(dynamics) })
    }
}

/// Puts the outcomes of each state and action together, and gives where each group begins.
fn group(
    mut transitions: Vec<Transition>,
    states: usize,
    actions: usize,
) -> Result<(Vec<u32>, Vec<Successor>)> {
    let pair = |transition: &Transition| transition.state * actions + transition.action;
    transitions.sort_by_key(pair);
    let (mut offsets, mut successors) = (Vec::new(), Vec::with_capacity(transitions.len()));
    for group in transitions.chunk_by(|a, b| pair(a) == pair(b)) {
        let total: f64 = group.iter().map(|transition| transition.probability).sum();
        if (total - 1.0).abs() > ROUNDING {
            let Transition { state, action, .. } = group[0];
            refuse!("the probabilities of state {state}, action {action} sum to {total}, not 1");
        }
        offsets.resize(pair(&group[0]) + 1, successors.len() as u32);
        successors.extend(group.iter().filter(|one| one.probability > 0.0).map(|one| Successor {
            next_state: one.next_state as u32,
            terminated: one.terminated,
            probability: one.probability / total,
            reward: one.reward,
            reward_noise: one.reward_noise,
        }));
    }
    offsets.resize(states * actions + 1, successors.len() as u32);
    Ok((offsets, successors))
}

fn check_start(start: Vec<(usize, f64)>, states: usize) -> Result<Vec<(usize, f64)>> {
    for &(state, probability) in &start {
        if state >= states {
            refuse!("there is no state {state} to start in; they are 0 to {}", states - 1);
        }
        if !(0.0..=1.0 + ROUNDING).contains(&probability) {
            refuse!("the chance of starting in state {state} must be 0 to 1, not {probability}");
        }
    }
    let total = start.iter().fold(0.0, |total, (_, probability)| total + probability);
    if (total - 1.0).abs() > ROUNDING {
        refuse!("the probabilities of the starting states sum to {total}, not 1");
    }
    let possible = start.into_iter().filter(|&(_, probability)| probability > 0.0);
    Ok(possible.map(|(state, probability)| (state, probability / total)).collect())
}

/// Refuses a process in which an agent could be asked to act where it has no action.
fn check_dead_ends(dynamics: &Dynamics) -> Result<()> {
    if let Some((state, _)) =
        dynamics.start.iter().find(|&&(state, _)| !dynamics.has_actions(state))
    {
        refuse!("the starting state {state} has no transitions; add some, or start elsewhere");
    }
    let stuck =
        |one: &&Successor| !one.terminated && !dynamics.has_actions(one.next_state as usize);
    for state in 0..dynamics.states {
        for action in dynamics.legal_actions(state) {
            if let Some(Successor { next_state, .. }) =
                dynamics.successors(state, action).iter().find(stuck)
            {
                refuse!(
                    "state {state}, action {action} leads to state {next_state}, which has no \
                     transitions; add some, or mark the one that leads there as terminated"
                );
            }
        }
    }
    Ok(())
}
