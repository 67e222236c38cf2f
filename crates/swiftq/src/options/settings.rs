//! The budget that settings give a run, and what may change once it has begun.

use super::schema::MOST_STEPS;
use super::{Options, Settings};
use crate::Result;
use crate::env::EnvSpec;
use crate::error::refuse;

impl Settings {
    /// The options that may change when a run is resumed.
    pub(crate) const CHANGEABLE: [&str; 7] = [
        "steps",
        "minutes",
        "device",
        "precision",
        "threads",
        "eval_episodes",
        "checkpoint_seconds",
    ];

    /// Applies the options that may change when a run is resumed.
    pub(crate) fn adjust(&mut self, changes: &Options) -> Result<()> {
        let mut names =
            changes.values.keys().copied().chain(changes.preset.iter().map(|_| "preset"));
        if let Some(name) = names.find(|name| !Self::CHANGEABLE.contains(name)) {
            refuse!(
                "`{name}` cannot change in the middle of a run; only {} can",
                Self::CHANGEABLE.join(", ")
            );
        }
        let before = self.clone();
        changes.apply(self)?;
        // A new budget of either kind takes the place of the old one.
        let mut steps = std::mem::replace(&mut self.steps, before.steps);
        match (changes.has("steps"), changes.has("minutes")) {
            (false, false) => return Ok(()),
            (true, false) => self.minutes = 0.0,
            (false, true) if self.minutes > 0.0 => steps = MOST_STEPS as u64,
            _ => {}
        }
        self.extend_to = 0;
        self.set_steps(steps);
        Ok(())
    }

    /// Schedules keep their span, so that they never rewind and the config still repeats the run.
    pub(crate) fn set_steps(&mut self, steps: u64) {
        if steps != self.steps {
            (self.schedule_steps, self.steps) = (self.span(), steps);
        }
    }

    /// Records a discount as the run's own choice.
    pub(crate) fn choose_gamma(&mut self, gamma: f64) {
        (self.gamma, self.chosen_gamma) = (gamma, gamma);
    }

    /// The steps after which an episode of `env` is truncated, if that is known.
    pub(crate) fn time_limit(&self, env: &EnvSpec) -> Option<u64> {
        Some(self.max_episode_steps).filter(|&limit| limit > 0).or(env.time_limit)
    }

    /// The steps that the run is expected to take.
    pub(crate) fn planned_steps(&self) -> u64 {
        if self.minutes > 0.0 { self.span() } else { self.steps }
    }

    /// The steps that the schedules span.
    pub(crate) fn span(&self) -> u64 {
        if self.schedule_steps > 0 { self.schedule_steps } else { self.steps }
    }
}
