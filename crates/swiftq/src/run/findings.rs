//! Plain reasons why a run may not have learned.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Metrics;
use crate::env::EnvSpec;
use crate::options::{Head, Model, Settings};
use crate::train::Trainer;

/// A run shorter than this has not had the chance to show a reward or an ending.
const FAIR_TRIAL: u64 = 1000;
/// The ratio of the worst penalty to the best reward from which a network learns little of the latter.
const DROWNING_RATIO: f64 = 5000.0;

/// Something about a run that its user should know. Its text says what to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// Every reward was zero.
    NoReward,
    /// No episode ended, and no time limit is known.
    NoEpisodeEnded,
    /// Every episode ran to its time limit, and all got the same score.
    NothingToTellApart,
    /// An episode once ended with a better score than the latest, which all ran to their time limit.
    GoalNotLearned,
    /// The Q-function was never updated.
    NoUpdates,
    /// The mean Q-value is one that no sequence of the rewards seen could add up to.
    ImpossibleValues {
        /// The latest mean Q-value.
        mean_q: f64,
        /// The least and the most that the rewards allow.
        allowed: [f64; 2],
    },
    /// A penalty is so large that a network's errors on it exceed the gains.
    PenaltyTooLarge {
        /// The least and the greatest reward.
        seen: [f64; 2],
    },
    /// Returns fell outside the range of a categorical head.
    ReturnsBeyondSupport {
        /// The least and the greatest discounted return of an episode.
        seen: [f64; 2],
    },
    /// The run was resumed on an environment that could not be restored.
    EpisodesClosed {
        /// The step of the latest such resume.
        step: u64,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReward => f.write_str(
                "No reward was ever seen, so there was nothing to learn from. Check the reward, start some \
                 episodes nearer the goal, or explore for longer (`exploration_fraction`).",
            ),
            Self::NoEpisodeEnded => f.write_str(
                "No episode ever ended. That suits a task that goes on for ever; otherwise return `terminated` \
                 or `truncated`, or set `max_episode_steps`.",
            ),
            Self::NothingToTellApart => f.write_str(
                "Every episode ran to its time limit, and the latest all got the same score. If there is a goal, \
                 it was never reached: give more `steps`, or explore more (`exploration_max_repeat`).",
            ),
            Self::GoalNotLearned => f.write_str(
                "The latest episodes all ran to their time limit, though an earlier one ended with a better score. \
                 The way to that goal has not been learned: give more `steps`.",
            ),
            Self::NoUpdates => f.write_str(
                "No update was made, so the policy is untrained. Learn for longer, or lower `learning_starts` \
                 or `train_freq`.",
            ),
            Self::ImpossibleValues { mean_q, allowed: [low, high] } => write!(
                f,
                "The mean Q-value is {mean_q:.3}, but the rewards seen allow only {low:.3} to {high:.3}. The values \
                 are running away: lower `learning_rate`, move the target network more slowly, or turn on `double`."
            ),
            Self::PenaltyTooLarge { seen: [low, high] } => write!(
                f,
                "Rewards ran from {low:.3} to {high:.3}, and beside such a penalty a network can hardly tell the \
                 gains apart. Forbid a move with `info[\"action_mask\"]`, or make its penalty smaller."
            ),
            Self::EpisodesClosed { step } => write!(
                f,
                "The environment's state could not be restored at step {step}, so its open episodes were closed as \
                 truncated. Everything else was restored."
            ),
            Self::ReturnsBeyondSupport { seen: [low, high] } => write!(
                f,
                "Discounted returns ran from {low:.3} to {high:.3}, beyond what the categorical head can hold, so \
                 its Q-values are cut off. Widen `v_min` and `v_max`, or use `head = quantile`."
            ),
        }
    }
}

pub(crate) fn findings(
    trainer: &Trainer,
    env: &EnvSpec,
    settings: &Settings,
    rows: &[Metrics],
) -> Vec<Finding> {
    let (clock, tally) = (&trainer.state.clock, &trainer.state.tally);
    let (tried, no_reward) = (clock.steps >= FAIR_TRIAL, tally.rewards == [0.0; 2]);
    let limit = Some(settings.max_episode_steps).filter(|&limit| limit > 0).or(env.time_limit);
    let falls_short = |&(score, length): &(f64, u64)| {
        Some(length) == limit && tally.best_ending.is_some_and(|best| score < best)
    };
    let stuck = tally.recent.iter().rev().take_while(|episode| falls_short(episode)).count() >= 10;
    let same_scores = tally.recent.len() >= 10
        && tally.recent.iter().all(|episode| episode.0 == tally.recent[0].0);
    let (seen, rewards) = (tally.returns.map(f64::from), tally.rewards.map(f64::from));
    let drowned = settings.model == Model::Network
        && rewards[1] > 0.0
        && -rewards[0] > DROWNING_RATIO * rewards[1];
    let beyond_support = settings.head == Head::Categorical
        && (seen[0] < settings.v_min || seen[1] > settings.v_max);
    let mut found: Vec<_> = [
        (Finding::NoReward, tried && no_reward),
        (Finding::NoEpisodeEnded, tried && clock.episodes == 0 && limit.is_none()),
        (
            Finding::NothingToTellApart,
            !no_reward && tally.best_ending.is_none() && same_scores && never_varied(rows),
        ),
        (Finding::GoalNotLearned, stuck),
        (Finding::NoUpdates, clock.steps > 0 && clock.updates == 0),
        (Finding::PenaltyTooLarge { seen: rewards }, drowned),
        (Finding::ReturnsBeyondSupport { seen }, beyond_support),
    ]
    .into_iter()
    .filter_map(|(finding, applies)| applies.then_some(finding))
    .collect();

    let horizon = (1.0 - settings.gamma).recip().min(clock.steps as f64);
    let allowed = rewards.map(|reward| reward * horizon);
    let margin = 0.1 * (allowed[1] - allowed[0]);
    let mean_q = rows.iter().rev().find_map(|row| row.mean_q).filter(|_| tried && !no_reward);
    let impossible =
        mean_q.filter(|&mean_q| mean_q < allowed[0] - margin || mean_q > allowed[1] + margin);
    found.extend(impossible.map(|mean_q| Finding::ImpossibleValues { mean_q, allowed }));
    found
}

fn never_varied(rows: &[Metrics]) -> bool {
    let mut scores = rows.iter().filter_map(|row| row.episode_return);
    scores
        .next()
        .is_some_and(|first| scores.all(|score| (score - first).abs() <= 1e-9 * first.abs()))
}
