//! Plain reasons why a run may not have learned.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Cure;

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
    /// A goal has not been found or learned, and random actions last only one step.
    Dithering,
    /// The Q-function was never updated.
    NoUpdates,
    /// Neither the latest training nor an evaluation is clearly above the first, mostly random play.
    NoBetterThanRandom {
        /// The score of that play. Where few episodes end, a score is the mean reward for a step.
        random: f64,
        /// The score over about the last third of the run.
        latest: f64,
        /// What to try.
        #[serde(default)]
        cures: Vec<Cure>,
    },
    /// The score was still rising fast when the run ended.
    StillImproving {
        /// The score over about the middle third of the run.
        earlier: f64,
        /// The score over the last.
        latest: f64,
    },
    /// An evaluation scored far less than training, with its random actions.
    GreedyBelowTraining {
        /// The evaluation's mean.
        greedy: f64,
        /// The score over about the last third of the run.
        training: f64,
        /// What to try.
        #[serde(default)]
        cures: Vec<Cure>,
    },
    /// The mean Q-value is one that no sequence of the rewards seen could add up to.
    ImpossibleValues {
        /// The latest mean Q-value.
        mean_q: f64,
        /// The least and the most that the rewards allow.
        allowed: [f64; 2],
        /// What to try.
        #[serde(default)]
        cures: Vec<Cure>,
    },
    /// A penalty is so large that a network's errors on it exceed the gains.
    PenaltyTooLarge {
        /// The least and the greatest reward.
        seen: [f64; 2],
        /// What to try.
        #[serde(default)]
        cures: Vec<Cure>,
    },
    /// Returns fell outside the range of a categorical head.
    ReturnsBeyondSupport {
        /// The least and the greatest discounted return of an episode.
        seen: [f64; 2],
    },
    /// Earlier observations predict rewards or values clearly better than the latest alone.
    NeedsMemory {
        /// The share of the surprises in its values or rewards that they explain.
        explained: f64,
    },
    /// The run was resumed on an environment that could not be restored.
    EpisodesClosed {
        /// The step of the latest such resume.
        step: u64,
    },
}

impl Finding {
    /// The part of its advice that depends on the settings.
    pub fn cures(&self) -> &[Cure] {
        match self {
            Self::NoBetterThanRandom { cures, .. }
            | Self::GreedyBelowTraining { cures, .. }
            | Self::ImpossibleValues { cures, .. }
            | Self::PenaltyTooLarge { cures, .. } => cures,
            _ => &[],
        }
    }

    /// Whether it says that a goal has yet to be found, or the way to it learned.
    pub(crate) fn is_search(&self) -> bool {
        matches!(self, Self::NoReward | Self::NothingToTellApart | Self::GoalNotLearned)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReward => f.write_str(
                "No reward was ever seen, so there was nothing to learn from. Check the reward, or give more \
                 `steps` in which to find it.",
            ),
            Self::NoEpisodeEnded => f.write_str(
                "No episode ever ended. That suits a task that goes on for ever; otherwise return `terminated` \
                 or `truncated`, or set `max_episode_steps`.",
            ),
            Self::NothingToTellApart => f.write_str(
                "Every episode ran to its time limit, and the latest all got the same score. If there is a goal, \
                 it was never reached: give more `steps`.",
            ),
            Self::GoalNotLearned => f.write_str(
                "The latest episodes all ran to their time limit, though an earlier one ended with a better score. \
                 The way to that goal has not been learned: give more `steps`.",
            ),
            Self::Dithering => f.write_str(
                "Each random action lasts one step, and such a walk seldom gets far. Set \
                 `exploration_max_repeat = 100` to keep some for longer.",
            ),
            Self::NoUpdates => f.write_str("No update was made yet, so the policy is untrained. Give it more `steps`."),
            Self::NoBetterThanRandom { random, latest, .. } => write!(
                f,
                "It scores {latest:.3}, which is no better than random play ({random:.3}) as far as can be told."
            ),
            Self::StillImproving { earlier, latest } => write!(
                f,
                "It was still improving at the end: the score rose from {earlier:.3} to {latest:.3} in the last \
                 third of the run. Give it more `steps`."
            ),
            Self::GreedyBelowTraining { greedy, training, .. } => write!(
                f,
                "The greedy policy scores {greedy:.3}, far below the {training:.3} of training. It probably gets \
                 stuck repeating moves, from which random actions freed it."
            ),
            Self::ImpossibleValues { mean_q, allowed: [low, high], .. } => write!(
                f,
                "The mean Q-value is {mean_q:.3}, but the rewards seen allow only {low:.3} to {high:.3}. The values \
                 are running away."
            ),
            Self::PenaltyTooLarge { seen: [low, high], .. } => write!(
                f,
                "Rewards ran from {low:.3} to {high:.3}, and beside such a penalty this network can hardly tell \
                 the gains apart."
            ),
            Self::NeedsMemory { explained } => write!(
                f,
                "The observation seems to leave something out, since earlier ones explain {:.0}% of what \
                 surprises the agent. Set `recurrent = true`, so that the agent remembers.",
                100.0 * explained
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
        }?;
        self.cures().iter().try_for_each(|cure| write!(f, " {cure}"))
    }
}
