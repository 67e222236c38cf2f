//! The agent: the loop, with its environment, its metrics and its policy.

mod budget;
mod checkpoint;
mod evaluation;
mod manual;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use checkpoint::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::env::{
    AtariProtocol, EnvSource, EnvSpec, IntoEnvSource, LaneStep, Lanes, Obs, Purpose, Request, Space,
};
use crate::error::refuse;
use crate::monitor::{self, Finding, Interrupt, Log, Metrics, Ticker};
use crate::options::plan::{Approximator, Plan};
use crate::options::{Budget, Settings};
use crate::policy::{Description, Protocol};
use crate::random::Stream;
use crate::train::Trainer;
use crate::{Error, Options, Policy, Result, head};

/// The rows of metrics between copies of the policy that are kept in case learning diverges.
const ROWS_PER_FALLBACK: usize = 10;

/// Something that learns to act in an environment.
///
/// ```
/// let mut agent = swiftq::Agent::new("grid3x3", &swiftq::Options::new().preset("tabular").seed(0))?;
/// agent.learn(5_000)?;
/// println!("{}", agent.evaluate(10)?.mean);
/// # Ok::<(), swiftq::Error>(())
/// ```
pub struct Agent {
    spec: EnvSpec,
    settings: Settings,
    /// The user's options, until learning begins and settles what they left open.
    provisional: Option<Options>,
    trainer: Trainer,
    history: RunHistory,
    source: Option<Arc<dyn EnvSource>>,
    lanes: Option<Box<dyn Lanes>>,
    /// Whether the lanes are in the episodes that the trainer believes them to be in.
    in_step: bool,
    results: Vec<LaneStep>,
    best: Option<(f64, Policy)>,
    current: OnceLock<Policy>,
    fallback: Option<Policy>,
    /// Why learning cannot go on.
    diverged: Option<String>,
    interrupt: Option<Interrupt>,
    evaluating: evaluation::Evaluating,
}

/// What has happened around the loop.
#[derive(Default, Serialize, Deserialize)]
struct RunHistory {
    log: Log,
    restarts: u64,
    /// The step of the latest resume that could not restore the environment.
    episodes_closed_at: Option<u64>,
    /// Whether `act` is waiting for `observe`.
    acted: bool,
    #[serde(default)]
    spending: budget::Spending,
}

/// Why a callback is being called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A row was added to [`Agent::metrics`]. These come at the same steps in every run.
    Row,
    /// About a twentieth of a second has passed.
    Tick,
}

impl Agent {
    /// An untrained agent for a built-in environment, a text map or an [`Env`](crate::Env).
    pub fn new(env: impl IntoEnvSource, options: &Options) -> Result<Self> {
        let source = env.into_source()?;
        Self::configure(source.spec().clone(), Some(source), options.clone(), Budget::Unknown)
    }

    /// An untrained agent with no environment, for [`act`](Self::act) and [`observe`](Self::observe).
    pub fn from_spaces(
        observation_space: Space,
        action_space: Space,
        options: &Options,
    ) -> Result<Self> {
        Self::from_spec(EnvSpec::new(observation_space, action_space), options)
    }

    /// [`from_spaces`](Self::from_spaces), with all that is known of the environment.
    pub fn from_spec(spec: EnvSpec, options: &Options) -> Result<Self> {
        Self::configure(spec, None, options.clone(), Budget::Unknown)
    }

    fn configure(
        mut spec: EnvSpec,
        source: Option<Arc<dyn EnvSource>>,
        mut options: Options,
        budget: Budget,
    ) -> Result<Self> {
        let fixed_lanes = source.as_ref().map_or(Some(1), |source| source.fixed_lanes());
        if let Some(lanes) = fixed_lanes.filter(|_| !options.has("n_envs")) {
            options = options.n_envs(lanes);
        }
        let settings = options.resolve_within(&spec, budget)?;
        // With no environment, no call of `learn` will say how much of the replay is to be filled.
        let endless = source.is_none() && options.has("buffer_size");
        let is_settled = budget != Budget::Unknown || options.has("steps");
        let asked = match budget {
            Budget::FirstCall(steps) if !options.has("steps") => {
                steps.min(settings.planned_steps())
            }
            _ if is_settled => settings.planned_steps(),
            _ if endless => u64::MAX,
            _ => 0,
        };
        spec.precise &= settings.normalize_observations;
        let plan = Plan::new(&settings, &spec)?;
        if is_settled {
            plan.check_budget(settings.steps)?;
        }
        let provisional = (budget == Budget::Unknown).then(|| options.seed(settings.seed));
        let mut agent = Self::assemble(spec, source, settings, plan, provisional)?;
        agent.trainer.check_memory(asked)?;
        Ok(agent)
    }

    fn assemble(
        spec: EnvSpec,
        source: Option<Arc<dyn EnvSource>>,
        settings: Settings,
        plan: Plan,
        provisional: Option<Options>,
    ) -> Result<Self> {
        if let Some(lanes) = source
            .as_ref()
            .and_then(|source| source.fixed_lanes())
            .filter(|&lanes| lanes != plan.lanes)
        {
            refuse!(
                "`n_envs` is {}, but the environment given has {lanes} and cannot be copied; give its id, a \
                 function that makes one, or a vector environment of that size",
                plan.lanes
            );
        }
        Ok(Self {
            results: vec![LaneStep::default(); plan.lanes],
            trainer: Trainer::new(plan)?,
            spec,
            settings,
            provisional,
            history: RunHistory::default(),
            source,
            lanes: None,
            in_step: false,
            best: None,
            current: OnceLock::new(),
            fallback: None,
            diverged: None,
            interrupt: None,
            evaluating: Default::default(),
        })
    }

    /// Learns for this many more steps, or up to one more for each further lane.
    ///
    /// Unless `steps` or `minutes` was given, the first call also sets the budget that the
    /// schedules span. With no preset, a first call of under 10,000 steps is taken as a part of a
    /// fifth of the standard budget. Learning can go on past the budget.
    pub fn learn(&mut self, steps: u64) -> Result<()> {
        self.learn_with(steps, |_, _| Ok(ControlFlow::Continue(())))
    }

    /// [`learn`](Self::learn), with a callback that can watch the run, save it or stop it.
    /// Stopping and then going on gives the same result as not stopping.
    pub fn learn_with(
        &mut self,
        steps: u64,
        callback: impl FnMut(&mut Self, Event) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        if steps == 0 && self.steps() == 0 {
            return Ok(());
        }
        self.settle(Budget::FirstCall(steps))?;
        self.learn_until(Some(self.steps().saturating_add(steps)), callback)
    }

    /// Learns up to this step, or else to the end of the budget.
    fn learn_until(
        &mut self,
        mut until: Option<u64>,
        mut callback: impl FnMut(&mut Self, Event) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.trainer.check_memory(until.unwrap_or(self.settings.planned_steps()))?;
        let (mut ticker, mut since) = (Ticker::new(), Instant::now());
        loop {
            self.start_lanes()?;
            let end = |agent: &Self, until: Option<u64>| until.unwrap_or(agent.settings.steps);
            let goal = end(self, until).min(self.history.log.next_step(&self.settings));
            let mut lanes = self.lanes.take().expect("the lanes have been started");
            let reached = self
                .train(|trainer, results| trainer.run(&mut *lanes, results, goal, || ticker.due()));
            self.lanes = Some(lanes);
            let event =
                if reached? { self.log_if_due()?.then_some(Event::Row) } else { Some(Event::Tick) };
            if let (Some(Event::Tick), Some(interrupt)) = (event, &self.interrupt) {
                interrupt()?;
            }
            let stopped = event
                .map(|event| callback(self, event))
                .transpose()?
                .is_some_and(|flow| flow.is_break());
            let time_is_up = self.spend(&mut since);
            if time_is_up {
                until = None;
            }
            if stopped
                || (event != Some(Event::Tick) && !time_is_up && self.steps() >= end(self, until))
            {
                return Ok(());
            }
        }
    }

    /// Runs `work`, and notes what its failure means for later calls.
    fn train<T>(
        &mut self,
        work: impl FnOnce(&mut Trainer, &mut [LaneStep]) -> Result<T>,
    ) -> Result<T> {
        self.check_not_diverged()?;
        if self.fallback.is_none() && self.trainer.state.masked.is_some() {
            self.keep_fallback()?;
        }
        self.current.take();
        let start = Instant::now();
        let result = work(&mut self.trainer, &mut self.results);
        self.history.log.seconds += start.elapsed().as_secs_f64();
        self.in_step &= matches!(result, Ok(_) | Err(Error::Memory(_)));
        if result.is_err() {
            self.trainer.guard.release();
        }
        if let Err(Error::Diverged(reason)) = &result {
            self.diverged = Some(reason.clone());
            if let Some(fallback) = &self.fallback {
                self.diverged = Some(format!(
                    "{reason}. The agent keeps its policy of step {}",
                    fallback.protocol().steps
                ));
                self.current = fallback.clone().into();
            }
            self.check_not_diverged()?;
        }
        result
    }

    fn check_not_diverged(&self) -> Result<()> {
        self.diverged.clone().map_or(Ok(()), |reason| Err(Error::Diverged(reason)))
    }

    /// Keeps the policy for use after a divergence, unless it is on the brink of one itself.
    fn keep_fallback(&mut self) -> Result<()> {
        if matches!(self.trainer.plan.model, Approximator::Network { .. })
            && self.policy_is_sound()?
        {
            self.fallback = Some(self.policy()?.clone());
        }
        Ok(())
    }

    /// Whether the first lane's latest observation gets values that can be learned from.
    fn policy_is_sound(&self) -> Result<bool> {
        let (policy, obs) = (self.policy()?, self.trainer.state.actors[0].history.stacked());
        let limit = head::LARGEST_ERROR * self.trainer.q.scales.unit();
        let sound = |values: Vec<f32>| values.iter().all(|value| value.abs() < limit);
        Ok(self.steps() == 0 || policy.q_values(obs).is_ok_and(sound))
    }

    fn request(&self) -> Request {
        let Protocol { time_limit, atari, .. } = self.protocol();
        Request { purpose: Purpose::Train, lanes: self.settings.n_envs, time_limit, atari }
    }

    fn open_lanes(&mut self) -> Result<&mut Box<dyn Lanes>> {
        let lanes = match (self.lanes.take(), &self.source) {
            (Some(lanes), _) => Some(lanes),
            (None, Some(source)) => source.open_with(self.request(), self.spec.precise)?,
            (None, None) => refuse!(
                "this agent has no environment; drive it with `act` and `observe`, or give it one"
            ),
        };
        match lanes.filter(|lanes| lanes.count() == self.settings.n_envs) {
            Some(lanes) => Ok(self.lanes.insert(lanes)),
            None => {
                refuse!("the environment did not give the {} lanes asked for", self.settings.n_envs)
            }
        }
    }

    /// Begins new episodes, unless the lanes can go on with their open ones.
    fn start_lanes(&mut self) -> Result<()> {
        if self.in_step {
            return Ok(());
        }
        let seed = Stream::Environment(self.history.restarts).seed(self.settings.seed);
        let mut results = vec![LaneStep::default(); self.settings.n_envs];
        let step = self.steps();
        self.open_lanes()?.reset(seed, &mut results).map_err(|error| error.at("step", step))?;
        self.trainer.abandon_episodes();
        self.train(|trainer, _| trainer.store(&mut results))?;
        (self.results, self.in_step, self.history.acted) = (results, true, false);
        self.history.restarts += 1;
        Ok(())
    }

    fn log_if_due(&mut self) -> Result<bool> {
        let log = &self.history.log;
        if self.steps() < log.next_step(&self.settings) {
            return Ok(false);
        }
        let (mut row, every) = (self.progress(), self.settings.eval_interval);
        if every > 0 && row.steps / every > log.last_step() / every && self.can_evaluate() {
            let score = self.evaluate(self.settings.eval_episodes)?.mean;
            if self.best.as_ref().is_none_or(|(best, _)| score >= *best) {
                self.best = Some((score, self.policy()?.clone()));
            }
            row.eval_return = Some(score);
        }
        self.trainer.state.tally.interval = Default::default();
        self.history.log.rows.push(row);
        if self.history.log.rows.len().is_multiple_of(ROWS_PER_FALLBACK) {
            self.keep_fallback()?;
        }
        self.extend_if_improving()?;
        Ok(true)
    }

    fn protocol(&self) -> Protocol {
        let s = &self.settings;
        Protocol {
            steps: self.steps(),
            gamma: s.gamma,
            clipped_rewards: s.clip_rewards,
            time_limit: (s.max_episode_steps > 0).then_some(s.max_episode_steps),
            atari: self
                .spec
                .atari
                .map(|_| AtariProtocol { sticky_actions: s.sticky_actions, noop_max: s.noop_max }),
            eval_epsilon: s.eval_epsilon,
        }
    }

    /// The greedy policy as it stands. A clone of it does not change with further learning.
    #[inline]
    pub fn policy(&self) -> Result<&Policy> {
        if let Some(policy) = self.current.get() {
            return Ok(policy);
        }
        let Trainer { plan, q, state, .. } = &self.trainer;
        let (parameters, value_level) = q.policy(plan, self.steps())?;
        let description = Description {
            env: self.recorded_env()?,
            protocol: self.protocol(),
            frame_stack: self.settings.frame_stack,
            image_layout: self.settings.image_layout,
            pictures: self.settings.pictures,
            observation_mask: self.settings.observation_mask,
            masked: state.masked == Some(true),
            architecture: match &plan.model {
                Approximator::Network { architecture, .. } => Some(architecture.clone()),
                Approximator::Table { .. } => None,
            },
            head: q.scales.head(plan),
            value_unit: q.scales.unit(),
            value_level,
            countdown: q.scales.countdown.clone(),
        };
        let policy = match &self.fallback {
            Some(fallback) if !parameters.iter().all(|parameter| parameter.is_finite()) => {
                fallback.clone()
            }
            _ => Policy::new(
                description,
                plan.encoder.clone(),
                q.scales.scaling().cloned(),
                parameters,
            ),
        };
        Ok(self.current.get_or_init(|| policy))
    }

    /// The best legal action. See [`Policy::predict`].
    pub fn predict<'a>(&self, obs: impl Into<Obs<'a>>) -> Result<usize> {
        self.policy()?.predict(obs)
    }

    /// The value of each action. See [`Policy::q_values`].
    pub fn q_values<'a>(&self, obs: impl Into<Obs<'a>>) -> Result<Vec<f32>> {
        self.policy()?.q_values(obs)
    }

    /// Writes the policy to a file. [`checkpoint`](Self::checkpoint) saves the whole agent.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.policy()?.save(path)
    }

    /// Closes the open episodes as truncated, so that learning goes on from a reset. This is for
    /// lanes that something else has stepped.
    pub fn restart_episodes(&mut self) {
        self.in_step = false;
    }

    /// Has `interrupt` asked, during learning and evaluation, whether to stop.
    pub fn set_interrupt(&mut self, interrupt: Interrupt) {
        self.interrupt = Some(interrupt);
    }

    /// The environment that it learns.
    pub fn env(&self) -> &EnvSpec {
        &self.spec
    }

    /// The settings in force. Where swiftq chooses, they are final once learning has begun.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The steps taken so far, over all lanes.
    pub fn steps(&self) -> u64 {
        self.trainer.steps()
    }

    /// How the run stands now.
    pub fn progress(&self) -> Metrics {
        self.history.log.current(&self.trainer)
    }

    /// How the run stood at regular steps.
    pub fn metrics(&self) -> &[Metrics] {
        &self.history.log.rows
    }

    /// The best score of the evaluations that `eval_interval` asks for, and the policy that got it.
    pub fn best(&self) -> Option<(f64, &Policy)> {
        self.best.as_ref().map(|(score, policy)| (*score, policy))
    }

    /// What its user should know about the run so far, such as why it may not be learning.
    pub fn findings(&self) -> Vec<Finding> {
        let (trainer, env, settings) = (&self.trainer, &self.spec, &self.settings);
        let (rows, evaluation) = (self.metrics(), self.current_score());
        let mut findings = monitor::Case { trainer, env, settings, rows, evaluation }.findings();
        findings
            .extend(self.history.episodes_closed_at.map(|step| Finding::EpisodesClosed { step }));
        findings
    }

    /// The bytes that its memory of transitions takes.
    pub fn memory_bytes(&self) -> usize {
        self.trainer.state.memory.bytes()
    }

    /// The name of the graphics adapter that it runs on, if any.
    pub fn adapter(&self) -> Option<String> {
        self.trainer.q.function.adapter()
    }
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Agent")
            .field("env", &self.spec.name)
            .field("steps", &self.steps())
            .finish_non_exhaustive()
    }
}
