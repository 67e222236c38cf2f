//! Settles what the user left open, and decides when a run is over.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Agent, Event};
use crate::error::refuse;
use crate::monitor::{Cure, Evaluator, Finding, Score};
use crate::options::plan::Plan;
use crate::options::{Budget, Experience};
use crate::{Options, Result};

/// The share of a budget of time that goes on measuring the speed, and the most that may.
const TRIAL_SHARE: f64 = 0.02;
const LONGEST_TRIAL: Duration = Duration::from_secs(20);
/// The budget that such a trial is planned for.
const LONG_RUN: u64 = 1_000_000;
/// The share of a run's steps that one check on its progress may add in evaluation.
const CHECK_SHARE: f64 = 0.08;
/// A run whose findings ask for more steps goes on to at most this many times its first budget.
const PATIENCE: u64 = 8;
/// So does one that runs out of time in this share of episodes, where ending would have been better.
const STUCK_SHARE: f64 = 0.05;

/// How a budget of time, or one that can grow, stands.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spending {
    /// The seconds spent in calls of `learn`.
    pub(super) seconds: f64,
    /// The step and the result of the latest check on the greedy policy.
    check: Option<(u64, Score)>,
    /// Whether a check has ended the run. Steps that the user then adds are not checked.
    is_over: bool,
}

fn wants_steps(finding: &Finding) -> bool {
    finding.is_search()
        || matches!(finding, Finding::StillImproving { .. })
        || finding.cures().contains(&Cure::MoreSteps)
}

impl Agent {
    /// Chooses the settings for good, now that learning is about to begin.
    pub(crate) fn settle(&mut self, budget: Budget) -> Result<()> {
        let Some(options) = self.provisional.clone() else { return Ok(()) };
        let start = Instant::now();
        let mut options = self.look_first(options)?;
        if self.settings.minutes > 0.0 && self.settings.schedule_steps == 0 {
            let mut steps = self.steps_in_time(&options, start)?;
            // The default's updates can depend on the budget, and the speed depends on them.
            let pace = |steps| -> Result<_> {
                let s = options.clone().schedule_steps(steps).resolve_within(&self.spec, budget)?;
                Ok((s.model, (s.train_freq, s.batch_size)))
            };
            let (tried, chosen) = (pace(LONG_RUN)?, pace(steps.min(self.settings.steps))?);
            if tried.0 == chosen.0 && tried != chosen {
                let (train_freq, batch_size) = chosen.1;
                options = options.train_freq(train_freq).batch_size(batch_size);
                steps = self.steps_in_time(&options, start)?;
            }
            options = options.schedule_steps(steps.min(self.settings.steps));
            let settings = options.resolve_within(&self.spec, budget)?;
            let first = Plan::new(&settings, &self.spec)?.schedule.first_update();
            if first > steps {
                refuse!(
                    "{} minutes hold about {steps} steps, but the first update would come at step {first}; \
                     raise `minutes`, or lower `learning_starts`",
                    self.settings.minutes
                );
            }
        }
        self.adopt(options, budget)?;
        self.history.spending.seconds = start.elapsed().as_secs_f64();
        Ok(())
    }

    /// Becomes the untrained agent that these options give. `Budget::Unknown` leaves it open.
    pub(super) fn adopt(&mut self, options: Options, budget: Budget) -> Result<()> {
        let fresh = Self::configure(self.spec.clone(), self.source.clone(), options, budget)?;
        let (interrupt, lanes) = (self.interrupt.take(), self.lanes.take());
        let lanes = lanes.filter(|lanes| lanes.count() == fresh.settings.n_envs);
        *self =
            Self { interrupt, lanes, evaluating: std::mem::take(&mut self.evaluating), ..fresh };
        Ok(())
    }

    /// The steps that the rest of `minutes` will hold, by the speed of an agent that is then
    /// thrown away. The real one thus has its whole schedule from the start, and can be repeated.
    fn steps_in_time(&mut self, options: &Options, start: Instant) -> Result<u64> {
        let mut steady = options.clone().minutes(0.0).schedule_steps(LONG_RUN).eval_interval(0);
        steady = steady.exploration_steps(1).exploration_episodes(0);
        if self.settings.experience == Experience::Replay {
            steady = steady.learning_starts(0);
        }
        let (spec, source) = (self.spec.clone(), self.source.clone());
        let mut trial = Self::configure(spec, source, steady, Budget::Unknown)?;
        trial.provisional = None;
        (trial.lanes, trial.interrupt) = (self.lanes.take(), self.interrupt.clone());
        trial.start_lanes()?;

        let whole = Duration::from_secs_f64(60.0 * self.settings.minutes);
        let (began, length) = (Instant::now(), whole.mul_f64(TRIAL_SHARE).min(LONGEST_TRIAL));
        let first_update = trial.trainer.plan.schedule.first_update();
        while trial.steps() == 0
            || began.elapsed() < length
            || (trial.steps() < first_update && began.elapsed() < 5 * length)
        {
            trial.learn(1 + trial.steps() / 4)?;
        }
        let mut step_seconds = began.elapsed().as_secs_f64() / trial.steps() as f64;
        if self.settings.eval_interval > 0 {
            let (began, s) = (Instant::now(), &self.settings);
            trial.evaluate(1)?;
            let episodes_a_step = s.eval_episodes as f64 / s.eval_interval as f64;
            step_seconds += began.elapsed().as_secs_f64() * episodes_a_step;
        }
        self.lanes = trial.lanes.take();
        let left = whole.saturating_sub(start.elapsed());
        Ok(((left.as_secs_f64() / step_seconds) as u64).max(1))
    }

    /// Learns to the end of the budget, which is `steps` or `minutes`.
    ///
    /// With neither of them and no preset, the standard budget doubles for as long as the policy
    /// is still improving, up to `extend_to`.
    pub fn learn_to_end(&mut self) -> Result<()> {
        self.learn_to_end_with(|_, _| Ok(ControlFlow::Continue(())))
    }

    /// [`learn_to_end`](Self::learn_to_end), with a callback as in [`learn_with`](Self::learn_with).
    pub fn learn_to_end_with(
        &mut self,
        callback: impl FnMut(&mut Self, Event) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.settle(Budget::WholeRun)?;
        self.learn_until(None, callback)
    }

    /// The step at which the budget ends as it stands. For `minutes`, that is an estimate.
    pub fn expected_steps(&self) -> u64 {
        match self.share_of_time() {
            Some(share) if share > 3.0 * TRIAL_SHARE => {
                self.settings.steps.min((self.steps() as f64 / share).ceil() as u64)
            }
            _ => self.settings.planned_steps(),
        }
    }

    /// The share of `minutes` that has been spent, while there is a budget of time.
    fn share_of_time(&self) -> Option<f64> {
        let minutes = self.settings.minutes;
        (minutes > 0.0).then(|| self.history.spending.seconds / 60.0 / minutes)
    }

    /// Counts time that passed between calls of `learn` towards `minutes`.
    pub fn count_time(&mut self, time: Duration) {
        self.history.spending.seconds += time.as_secs_f64();
    }

    /// Counts time since `since`. Once `minutes` are over, they become the steps that they held,
    /// so that the settings repeat the run, and this returns true.
    pub(super) fn spend(&mut self, since: &mut Instant) -> bool {
        self.count_time(std::mem::replace(since, Instant::now()).elapsed());
        let is_over = self.share_of_time().is_some_and(|share| share >= 1.0) && self.steps() > 0;
        if is_over {
            self.settings.minutes = 0.0;
            self.settings.set_steps(self.steps());
        }
        is_over
    }

    /// Scores the policy each time the run's length doubles, and doubles a spent budget if the
    /// score has risen, or if there has been nothing to learn from yet.
    pub(super) fn extend_if_improving(&mut self) -> Result<()> {
        let (steps, span, cap) = (self.steps(), self.settings.span(), self.settings.extend_to);
        let earlier = self.history.spending.check;
        let due = earlier.map_or(span / 2, |(step, _)| if step < span { span } else { 2 * step });
        let is_over = self.history.spending.is_over || steps >= cap;
        if is_over || steps < due.min(self.settings.steps) || self.source.is_none() {
            return Ok(());
        }
        let length = self.progress().recent_length.unwrap_or(steps as f64);
        let episodes = ((CHECK_SHARE * steps as f64 / length) as usize).clamp(5, 20_000);
        let mut evaluator = Evaluator::new(episodes);
        if self.progress().episodes == 0 {
            evaluator = evaluator.step_cap(1 + span / 200);
        }
        let scores = self.evaluate_with(&evaluator)?;
        let (limit, best) =
            (self.settings.time_limit(&self.spec), self.trainer.state.tally.best_ending);
        let stuck = scores.lengths.iter().zip(&scores.returns).filter(|&(&length, &score)| {
            Some(length) == limit && best.is_some_and(|best| score < best)
        });
        let is_stuck = stuck.count() as f64 > STUCK_SHARE * episodes as f64;
        let now = Score::of(scores.returns);
        self.history.spending.check = Some((due, now));

        let tally = &self.trainer.state.tally;
        let is_perfect = now.error == 0.0 && tally.is_unbeaten(now.mean);
        let first = self.metrics().iter().find_map(|row| row.episode_return).unwrap_or(now.mean);
        let has_risen = earlier.is_some_and(|(_, earlier)| {
            now.exceeds(earlier, 1.0) && now.mean - earlier.mean > 0.002 * (now.mean - first).abs()
        });
        let is_searching =
            steps < PATIENCE * span && (is_stuck || self.findings().iter().any(wants_steps));
        let longer = cap.min(2 * self.settings.steps);
        if steps >= self.settings.steps
            && (is_searching || (has_risen && !is_perfect))
            && self.trainer.check_memory(longer).is_ok()
        {
            self.settings.set_steps(longer);
        } else if steps >= self.settings.steps {
            self.history.spending.is_over = true;
        }
        Ok(())
    }
}
