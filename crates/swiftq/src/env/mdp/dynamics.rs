//! The tables of an MDP: what can follow each state and action.

/// The most passes over the states, and the most states and transitions visited in all of them.
const MAX_SWEEPS: u64 = 10_000_000;
const MAX_VISITS: u64 = 100_000_000_000;

#[derive(Debug)]
pub(super) struct Dynamics {
    pub(super) states: usize,
    pub(super) actions: usize,
    /// Where the outcomes of each pair of a state and an action begin, then the end of the last.
    pub(super) offsets: Vec<u32>,
    pub(super) successors: Vec<Successor>,
    /// Each starting state, with its probability.
    pub(super) start: Vec<(usize, f64)>,
    /// The running total of those probabilities.
    pub(super) start_totals: Vec<f64>,
    pub(super) masked: bool,
    pub(super) gamma: f64,
    pub(super) time_limit: Option<u64>,
    pub(super) action_names: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Successor {
    pub(super) next_state: u32,
    pub(super) terminated: bool,
    pub(super) probability: f64,
    pub(super) reward: f64,
    pub(super) reward_noise: f64,
}

impl Dynamics {
    pub(super) fn successors(&self, state: usize, action: usize) -> &[Successor] {
        let pair = state * self.actions + action;
        &self.successors[self.offsets[pair] as usize..self.offsets[pair + 1] as usize]
    }

    pub(super) fn is_legal(&self, state: usize, action: usize) -> bool {
        action < self.actions && !self.successors(state, action).is_empty()
    }

    pub(super) fn legal_actions(&self, state: usize) -> impl Iterator<Item = usize> {
        (0..self.actions).filter(move |&action| self.is_legal(state, action))
    }

    pub(super) fn has_actions(&self, state: usize) -> bool {
        self.offsets[state * self.actions] < self.offsets[(state + 1) * self.actions]
    }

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
    pub(super) fn first_guess(&self) -> Vec<f64> {
        let costs = self.successors.iter().filter(|one| !one.terminated).map(|one| -one.reward);
        let steps = (self.states as f64).min(1.0 / (1.0 - self.gamma));
        let all_cost = costs.clone().all(|cost| cost > 0.0);
        vec![if all_cost { -steps * costs.fold(0.0, f64::max) } else { 0.0 }; self.states]
    }

    pub(super) fn at_start(&self, values: &[f64]) -> f64 {
        self.start.iter().map(|&(state, probability)| probability * values[state]).sum()
    }

    pub(super) fn max_sweeps(&self) -> u64 {
        MAX_SWEEPS.min(MAX_VISITS / (self.offsets.len() + self.successors.len()) as u64)
    }
}
