//! The rows of metrics, taken at steps that depend on nothing but the settings.

use serde::{Deserialize, Serialize};

use crate::options::Settings;
use crate::train::Trainer;

/// How a run stood at one step. A mean covers the steps since the row before, and is `None` if
/// nothing of its kind happened in them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metrics {
    /// Steps so far, over all lanes.
    pub steps: u64,
    /// Episodes finished so far.
    pub episodes: u64,
    /// Updates so far.
    pub updates: u64,
    /// Seconds spent learning so far, evaluation left out.
    pub seconds: f64,
    /// The mean true score of the episodes that finished, exploration included.
    pub episode_return: Option<f64>,
    /// Their mean length.
    pub episode_length: Option<f64>,
    /// The mean true score of the latest 100 episodes.
    pub recent_return: Option<f64>,
    /// Their mean length.
    pub recent_length: Option<f64>,
    /// The mean true reward for a step.
    pub step_reward: Option<f64>,
    /// The mean Q-value of the first action of the episodes that finished.
    pub predicted_return: Option<f64>,
    /// The mean discounted return that those actions really led to, up to the episode's end.
    pub discounted_return: Option<f64>,
    /// The mean Q-value of the transitions learned from.
    pub mean_q: Option<f64>,
    /// The mean distance from those values to their targets.
    pub td_error: Option<f64>,
    /// The mean loss, in the network's own units.
    pub loss: Option<f64>,
    /// The mean norm of the gradient, before clipping.
    pub grad_norm: Option<f64>,
    /// The share of actions that are random.
    pub epsilon: f64,
    /// The learning rate.
    pub learning_rate: f64,
    /// The mean score of an evaluation at this step.
    pub eval_return: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Log {
    pub(crate) rows: Vec<Metrics>,
    pub(crate) seconds: f64,
}

impl Log {
    const ROWS_IN_BUDGET: u64 = 200;

    pub(crate) fn last_step(&self) -> u64 {
        self.rows.last().map_or(0, |row| row.steps)
    }

    /// The step at which the next row is due. Past the budget the gaps grow with the run, so the
    /// log stays small however long that is.
    pub(crate) fn next_step(&self, settings: &Settings) -> u64 {
        let last = self.last_step();
        let next_multiple = |every: u64| (last / every + 1) * every;
        let is_open = settings.minutes > 0.0 || settings.extend_to > 0;
        let planned = if is_open { settings.span() } else { settings.steps };
        let regular = match settings.log_interval {
            0 if last >= planned => last + last.div_ceil(Self::ROWS_IN_BUDGET),
            0 => next_multiple(planned.div_ceil(Self::ROWS_IN_BUDGET)),
            every => next_multiple(every),
        };
        let evaluation =
            (settings.eval_interval > 0).then(|| next_multiple(settings.eval_interval));
        evaluation
            .into_iter()
            .chain((last < settings.steps).then_some(settings.steps))
            .fold(regular, u64::min)
    }

    /// How the run stands now.
    pub(crate) fn current(&self, trainer: &Trainer) -> Metrics {
        let (clock, tally, schedule) =
            (&trainer.state.clock, &trainer.state.tally, &trainer.plan.schedule);
        let recent = |field: fn(&(f64, u64)) -> f64| {
            (!tally.recent.is_empty())
                .then(|| tally.recent.iter().map(field).sum::<f64>() / tally.recent.len() as f64)
        };
        Metrics {
            steps: clock.steps,
            episodes: clock.episodes,
            updates: clock.updates,
            seconds: self.seconds,
            episode_return: tally.interval.episode_return.get(),
            episode_length: tally.interval.episode_length.get(),
            recent_return: recent(|episode| episode.0),
            recent_length: recent(|episode| episode.1 as f64),
            step_reward: tally.interval.reward.get(),
            predicted_return: tally.interval.predicted_return.get(),
            discounted_return: tally.interval.discounted_return.get(),
            mean_q: tally.interval.q.get(),
            td_error: tally.interval.td_error.get(),
            loss: tally.interval.loss.get(),
            grad_norm: tally.interval.grad_norm.get(),
            epsilon: trainer.epsilon(),
            learning_rate: clock.learning_rate(schedule),
            eval_return: None,
        }
    }
}
