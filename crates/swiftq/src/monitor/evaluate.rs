//! Scoring a policy over whole episodes.

use rand::Rng as _;
use serde::{Deserialize, Serialize};

use super::{Interrupt, Ticker};
use crate::actor::Actor;
use crate::env::{IntoEnvSource, LaneStep, Lanes, Purpose, Request};
use crate::error::refuse;
use crate::random::Stream;
use crate::{Error, Policy, Protocol, Result, train};

/// An episode with no known time limit is stopped here.
pub(crate) const STEP_CAP: u64 = 10_000;
/// An episode that outlasts its known time limit is allowed this many times as long.
const OVERRUN: u64 = 100;
const MAX_EPISODES: usize = 10_000_000;

/// The true scores of some episodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean score.
    pub mean: f64,
    /// The standard deviation of the scores.
    pub std: f64,
    /// Each episode's score.
    pub returns: Vec<f64>,
    /// Each episode's length.
    pub lengths: Vec<u64>,
    /// How many episodes had not ended at `step_cap`, and are scored up to there.
    pub capped: usize,
    /// The most steps that an episode was allowed.
    pub step_cap: u64,
}

/// How to evaluate.
#[derive(Clone, Default)]
pub struct Evaluator {
    episodes: usize,
    seed: Option<u64>,
    epsilon: Option<f64>,
    step_cap: Option<u64>,
    sticky_actions: Option<f64>,
    interrupt: Option<Interrupt>,
}

impl Evaluator {
    /// Plays this many episodes.
    pub fn new(episodes: usize) -> Self {
        Self { episodes, ..Self::default() }
    }

    /// Decides the episodes. The default is an agent's own seed, and 0 for a policy.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The chance of a random action, in place of the policy's `eval_epsilon`.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon: Some(epsilon), ..self }
    }

    /// Stops an episode here. The default is 10,000 steps where no time limit is known. An episode
    /// that outlasts a known limit gets a hundred times that, and at least 10,000.
    pub fn step_cap(self, steps: u64) -> Self {
        Self { step_cap: Some(steps), ..self }
    }

    /// The chance that an Atari game repeats the last action, in place of the policy's own.
    pub fn sticky_actions(self, chance: f64) -> Self {
        Self { sticky_actions: Some(chance), ..self }
    }

    /// The conditions under which it plays `policy`.
    pub fn protocol(&self, policy: &Policy) -> Result<Protocol> {
        let mut protocol = *policy.protocol();
        protocol.eval_epsilon = self.epsilon.unwrap_or(protocol.eval_epsilon);
        match (self.sticky_actions, &mut protocol.atari) {
            (Some(chance @ 0.0..=1.0), Some(atari)) => atari.sticky_actions = chance,
            (Some(_), _) => {
                refuse!("`sticky_actions` must be from 0 to 1, and is only for Atari games")
            }
            (None, _) => {}
        }
        Ok(protocol)
    }

    /// Lets the evaluation be stopped.
    pub fn interrupt(self, interrupt: Interrupt) -> Self {
        Self { interrupt: Some(interrupt), ..self }
    }

    /// Scores `policy` on `env`.
    pub fn run(&self, policy: &Policy, env: impl IntoEnvSource) -> Result<Evaluation> {
        let source = policy.env().fit(env.into_source()?, "policy")?;
        let (request, precise) = (self.request(policy)?, policy.env().precise);
        let lanes = match source.open_with(request, precise)? {
            Some(lanes) => Some(lanes),
            None => source.open_with(
                Request {
                    purpose: Purpose::Train,
                    lanes: source.fixed_lanes().unwrap_or(1),
                    ..request
                },
                precise,
            )?,
        };
        let Some(mut lanes) = lanes else {
            refuse!("the environment gave no lanes to evaluate on")
        };
        self.play(policy, &mut *lanes, source.spec().time_limit)
    }

    /// Fills in what was not set.
    pub(crate) fn or(&self, seed: u64, interrupt: Option<&Interrupt>) -> Self {
        Self {
            seed: self.seed.or(Some(seed)),
            interrupt: self.interrupt.as_ref().or(interrupt).cloned(),
            ..*self
        }
    }

    /// The lanes that it would like.
    pub(crate) fn request(&self, policy: &Policy) -> Result<Request> {
        if !(1..=MAX_EPISODES).contains(&self.episodes) {
            refuse!("an evaluation takes from 1 to {MAX_EPISODES} episodes, not {}", self.episodes);
        } else if self.epsilon.is_some_and(|epsilon| !(0.0..=1.0).contains(&epsilon))
            || self.step_cap == Some(0)
        {
            refuse!("an evaluation's epsilon must be from 0 to 1, and its cap on steps at least 1");
        }
        let protocol = self.protocol(policy)?;
        // The emulator's lanes have threads of their own.
        let lanes = if protocol.atari.is_some() { self.episodes.min(2) } else { 1 };
        Ok(Request {
            purpose: Purpose::Evaluate,
            lanes,
            time_limit: protocol.time_limit,
            atari: protocol.atari,
        })
    }

    /// Plays under the running statistics that `policy` learned with.
    pub(crate) fn play(
        &self,
        policy: &Policy,
        env: &mut dyn Lanes,
        time_limit: Option<u64>,
    ) -> Result<Evaluation> {
        let held = env.hold_statistics(Some(&policy.env().statistics));
        let scores = held.and_then(|()| self.play_rounds(policy, env, time_limit));
        let released = env.hold_statistics(None);
        scores.and_then(|scores| released.map(|()| scores))
    }

    /// Plays in rounds of one episode for each lane, so that short episodes are not favoured, and
    /// so that an endless one can be left behind.
    fn play_rounds(
        &self,
        policy: &Policy,
        env: &mut dyn Lanes,
        time_limit: Option<u64>,
    ) -> Result<Evaluation> {
        // A limit may count other steps than these, as it does under a wrapper that asks for
        // several decisions in each of them. So it is the environment that ends an episode.
        let limit = policy.protocol().time_limit.or(time_limit);
        let overrun = limit.map_or(0, |limit| limit.saturating_mul(OVERRUN));
        let most_steps = self.step_cap.unwrap_or(overrun.max(STEP_CAP));
        let mut seeds = Stream::Evaluation.rng(self.seed.unwrap_or(0));
        let (mut returns, mut lengths, mut capped, mut ticker) =
            (Vec::new(), Vec::new(), 0, Ticker::new());
        let mut round = Round::new(policy, env.count(), self.protocol(policy)?.eval_epsilon);
        while returns.len() < self.episodes {
            let wanted = env.count().min(self.episodes - returns.len());
            round.start(env, seeds.next_u64(), wanted)?;
            for _ in 0..most_steps {
                round.step(env)?;
                if let Some(interrupt) = self.interrupt.as_ref().filter(|_| ticker.due()) {
                    interrupt()?;
                }
                if !round.counting.contains(&true) {
                    break;
                }
            }
            capped += round.counting.iter().filter(|&&counting| counting).count();
            returns.extend(round.scores[..wanted].iter().map(|score| score.0));
            lengths.extend(round.scores[..wanted].iter().map(|score| score.1));
        }
        // Measured from the first, so that equal scores have exactly that mean and no deviation.
        let offsets = returns.iter().map(|score| score - returns[0]);
        let mean = returns[0] + offsets.sum::<f64>() / returns.len() as f64;
        let std = (returns.iter().map(|score| (score - mean).powi(2)).sum::<f64>()
            / returns.len() as f64)
            .sqrt();
        let kept = limit.filter(|limit| lengths.iter().all(|length| length <= limit));
        let step_cap = self.step_cap.or(kept).unwrap_or(most_steps);
        Ok(Evaluation { mean, std, returns, lengths, capped, step_cap })
    }
}

impl Policy {
    /// Scores it over this many episodes of `env`. An [`Evaluator`] has more choices.
    pub fn evaluate(&self, env: impl IntoEnvSource, episodes: usize) -> Result<Evaluation> {
        Evaluator::new(episodes).run(self, env)
    }
}

/// One episode in each lane. A lane that has finished goes on playing, uncounted.
struct Round<'a> {
    policy: &'a Policy,
    epsilon: f64,
    actors: Vec<Actor>,
    counting: Vec<bool>,
    scores: Vec<(f64, u64)>,
    results: Vec<LaneStep>,
    actions: Vec<usize>,
}

impl<'a> Round<'a> {
    fn new(policy: &'a Policy, lanes: usize, epsilon: f64) -> Self {
        let (actors, counting, scores) = Default::default();
        Self {
            policy,
            epsilon,
            actors,
            counting,
            scores,
            results: vec![LaneStep::default(); lanes],
            actions: vec![0; lanes],
        }
    }

    fn start(&mut self, env: &mut dyn Lanes, seed: u64, wanted: usize) -> Result<()> {
        let lanes = 0..self.results.len();
        self.actors = lanes.clone().map(|lane| Actor::new(Stream::Actor(lane).rng(seed))).collect();
        self.counting = lanes.clone().map(|lane| lane < wanted).collect();
        self.scores = vec![(0.0, 0); lanes.len()];
        env.reset(seed, &mut self.results).map_err(|error| error.at("evaluation step", 0))?;
        self.take_results()
    }

    fn step(&mut self, env: &mut dyn Lanes) -> Result<()> {
        for (actor, action) in
            self.actors.iter_mut().zip(&mut self.actions).filter(|(actor, _)| actor.age.is_some())
        {
            let random = actor.explore(self.epsilon, 1, self.policy.actions());
            let mut best = [0];
            if !random || self.policy.is_recurrent() {
                let obs = actor.history.stacked();
                self.policy.choose(obs, Some(&actor.recall), &mut best, &mut actor.state)?;
            }
            actor.action = if random { actor.action } else { best[0] };
            *action = actor.action;
        }
        env.send(&self.actions)?;
        let step = self.scores.iter().map(|score| score.1 + 1).max().unwrap_or(1);
        env.step(&self.actions, &mut self.results)
            .map_err(|error| error.at("evaluation step", step))?;
        self.take_results()
    }

    fn take_results(&mut self) -> Result<()> {
        let (policy, masked) = (self.policy, self.policy.needs_mask().then_some(true));
        for (lane, (actor, result)) in self.actors.iter_mut().zip(&mut self.results).enumerate() {
            let (score, length) = &mut self.scores[lane];
            train::check(&policy.0.encoder, policy.actions(), masked, actor.age.is_some(), result)
                .map_err(|fault| {
                    Error::EnvOutput(format!(
                        "evaluation step {}, lane {lane}: the environment returned {fault}",
                        *length + 1
                    ))
                })?;
            if let Some(step) = result.step {
                if self.counting[lane] {
                    (*score, *length, self.counting[lane]) =
                        (*score + step.reward, *length + 1, !step.ended());
                }
                actor.see(result.next_obs.view());
                actor.age = actor.age.filter(|_| !step.ended());
            }
            if result.started {
                actor.start(result.first_obs.view(), policy.frame_stack());
            }
        }
        Ok(())
    }
}
