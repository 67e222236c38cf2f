//! Drives the loop: opens its lanes, stops it for metrics and callbacks, and survives its failures.

use std::ops::ControlFlow;
use std::time::Instant;

use super::Agent;
use crate::env::{LaneStep, Lanes, Purpose, Request};
use crate::error::refuse;
use crate::monitor::Ticker;
use crate::options::Budget;
use crate::options::plan::Approximator;
use crate::policy::Protocol;
use crate::random::Stream;
use crate::train::Trainer;
use crate::{Error, Result, head};

/// The rows of metrics between copies of the policy that are kept in case learning diverges.
const ROWS_PER_FALLBACK: usize = 10;

/// Why a callback is being called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A row was added to [`Agent::metrics`]. These come at the same steps in every run.
    Row,
    /// About a twentieth of a second has passed.
    Tick,
}

impl Agent {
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
    pub(super) fn learn_until(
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
    pub(super) fn train<T>(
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
        if let Some(gamma) = self.trainer.state.horizon.gamma {
            self.settings.choose_gamma(gamma);
        }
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

    pub(super) fn check_not_diverged(&self) -> Result<()> {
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
    pub(super) fn policy_is_sound(&self) -> Result<bool> {
        let (policy, actor) = (self.policy()?, &self.trainer.state.actors[0]);
        let limit = head::LARGEST_ERROR * self.trainer.q.scales.unit();
        let mut values = vec![0.0; policy.actions()];
        Ok(self.steps() == 0
            || policy.value(actor.history.stacked(), Some(&actor.recall), &mut values).is_ok()
                && values.iter().all(|value| value.abs() < limit))
    }

    fn request(&self) -> Request {
        let Protocol { time_limit, atari, .. } = self.protocol();
        Request { purpose: Purpose::Train, lanes: self.settings.n_envs, time_limit, atari }
    }

    pub(super) fn open_lanes(&mut self) -> Result<&mut Box<dyn Lanes>> {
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
    pub(super) fn start_lanes(&mut self) -> Result<()> {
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

    pub(super) fn log_if_due(&mut self) -> Result<bool> {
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
        self.test_for_hidden_state()?;
        self.extend_if_improving()?;
        Ok(true)
    }

    /// Tests the default agent near the end of its budget, and again whenever its steps have doubled.
    fn test_for_hidden_state(&mut self) -> Result<()> {
        let (s, steps) = (&self.settings, self.steps());
        let is_due = steps >= (s.span() / 8 * 7).max(self.history.tested_at.saturating_mul(2));
        if is_due && s.preset.is_none() && !s.recurrent && self.spec.atari.is_none() {
            self.history.explained_by_history = self.trainer.explained_by_history()?;
            self.history.tested_at = steps;
        }
        Ok(())
    }
}
