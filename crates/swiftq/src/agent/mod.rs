//! The agent: the loop, with its environment, its metrics and its policy.

mod budget;
mod checkpoint;
mod evaluation;
mod first_look;
mod learn;
mod manual;
mod setup;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use checkpoint::Checkpoint;
pub use learn::Event;
use serde::{Deserialize, Serialize};

use crate::env::{AtariProtocol, EnvSource, EnvSpec, LaneStep, Lanes, Obs};
use crate::monitor::{self, Finding, Interrupt, Log, Metrics};
use crate::options::Settings;
use crate::options::plan::Approximator;
use crate::policy::{Description, Protocol};
use crate::train::Trainer;
use crate::{Options, Policy, Result};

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
#[serde(default)]
struct RunHistory {
    log: Log,
    restarts: u64,
    /// The step of the latest resume that could not restore the environment.
    episodes_closed_at: Option<u64>,
    /// Whether `act` is waiting for `observe`.
    acted: bool,
    spending: budget::Spending,
    /// The step of the latest test for a hidden state, and the share of surprises that it put down to one.
    tested_at: u64,
    explained_by_history: Option<f32>,
}

impl Agent {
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
            grid_codes: self.settings.grid_codes,
            observation_mask: self.settings.observation_mask,
            masked: state.masked == Some(true),
            architecture: match &plan.model {
                Approximator::Network { architecture, .. } => Some(architecture.as_ref().clone()),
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
        let explained = self.history.explained_by_history.map(f64::from);
        findings.extend(explained.map(|explained| Finding::NeedsMemory { explained }));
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
