//! Works out a run's findings from what it has recorded.

use super::{Cure, Finding, Metrics, Score};
use crate::env::EnvSpec;
use crate::options::{HeadKind, Model, Settings};
use crate::train::Trainer;

/// A run shorter than this has not had the chance to show a reward or an ending.
const FAIR_TRIAL: u64 = 1000;
/// The ratio of the worst penalty to the best reward from which a network learns little of the latter.
const DROWNING_RATIO: f64 = 5000.0;
/// Play with at least this share of random actions stands for random play, and play with at most
/// the other for what has been learned.
const MOSTLY_RANDOM: f64 = 0.6;
const MOSTLY_GREEDY: f64 = 0.3;
/// The share of a run over which a score is taken.
const STRETCH: f64 = 0.3;
/// A difference counts if it is this many standard errors.
const SURE: f64 = 2.5;

/// What a diagnosis is made from.
pub(crate) struct Case<'a> {
    pub(crate) trainer: &'a Trainer,
    pub(crate) env: &'a EnvSpec,
    pub(crate) settings: &'a Settings,
    pub(crate) rows: &'a [Metrics],
    /// The score of the policy as it stands, if it has been evaluated as it trains.
    pub(crate) evaluation: Option<Score>,
}

impl Case<'_> {
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut found = self.lacks();
        if found.iter().any(Finding::is_search) {
            found.extend((self.settings.exploration_max_repeat == 1).then_some(Finding::Dithering));
        } else if self.trainer.state.clock.steps >= FAIR_TRIAL {
            found.extend(self.disappointment());
        }
        found.extend(self.misfits());
        found
    }

    fn cures(&self, cures: impl IntoIterator<Item = Cure>) -> Vec<Cure> {
        Cure::open(cures, self.settings)
    }

    fn time_limit(&self) -> Option<u64> {
        self.settings.time_limit(self.env)
    }

    /// What the run has never seen or done.
    fn lacks(&self) -> Vec<Finding> {
        let (clock, tally) = (&self.trainer.state.clock, &self.trainer.state.tally);
        let (tried, no_reward) = (clock.steps >= FAIR_TRIAL, tally.rewards == [0.0; 2]);
        let falls_short = |&(score, length): &(f64, u64)| {
            Some(length) == self.time_limit() && tally.best_ending.is_some_and(|best| score < best)
        };
        let stuck =
            tally.recent.iter().rev().take_while(|episode| falls_short(episode)).count() >= 10;
        let same_scores = tally.recent.len() >= 4
            && tally.recent.iter().all(|episode| episode.0 == tally.recent[0].0)
            && never_varied(self.rows);
        [
            (Finding::NoReward, tried && no_reward),
            (Finding::NoEpisodeEnded, tried && clock.episodes == 0 && self.time_limit().is_none()),
            (Finding::NothingToTellApart, !no_reward && tally.best_ending.is_none() && same_scores),
            (Finding::GoalNotLearned, stuck),
            (Finding::NoUpdates, clock.steps > 0 && clock.updates == 0),
        ]
        .into_iter()
        .filter_map(|(finding, applies)| applies.then_some(finding))
        .collect()
    }

    /// Values that the Q-function does not, or cannot, hold.
    fn misfits(&self) -> Vec<Finding> {
        let (s, state) = (self.settings, &self.trainer.state);
        let (seen, rewards) =
            (state.tally.returns.map(f64::from), state.tally.rewards.map(f64::from));
        let drowned = s.model == Model::Network
            && !(s.normalize_values && self.trainer.plan.can_stretch())
            && rewards[1] > 0.0
            && -rewards[0] > DROWNING_RATIO * rewards[1];
        let beyond_support =
            s.head == HeadKind::Categorical && (seen[0] < s.v_min || seen[1] > s.v_max);

        let horizon = (1.0 - s.gamma).recip().min(state.clock.steps as f64);
        let allowed = rewards.map(|reward| reward * horizon);
        let margin = 0.1 * (allowed[1] - allowed[0]);
        let mean_q = self.rows.iter().rev().find_map(|row| row.mean_q);
        let impossible = mean_q
            .filter(|_| state.clock.steps >= FAIR_TRIAL && rewards != [0.0; 2])
            .filter(|&mean_q| mean_q < allowed[0] - margin || mean_q > allowed[1] + margin);
        use Cure::*;
        let steadying = [NormalizeObservations, LayerNorm, TargetNetwork];
        [
            drowned.then(|| Finding::PenaltyTooLarge {
                seen: rewards,
                cures: self.cures([NormalizeValues, Mask]),
            }),
            beyond_support.then_some(Finding::ReturnsBeyondSupport { seen }),
            impossible.map(|mean_q| Finding::ImpossibleValues {
                mean_q,
                allowed,
                cures: self.cures(steadying),
            }),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// How the scores fall short, if they do. With too few episodes, a score is a step's reward.
    fn disappointment(&self) -> Option<Finding> {
        let steps = self.trainer.state.clock.steps as f64;
        let by_episode =
            self.score(true, |row| row.steps as f64 > (1.0 - STRETCH) * steps).is_some();
        let stretch = |end: f64, most_epsilon: f64| {
            self.score(by_episode, |row| {
                let share = row.steps as f64 / steps;
                end - STRETCH < share && share <= end && row.epsilon <= most_epsilon
            })
        };
        let latest = stretch(1.0, MOSTLY_GREEDY)?;
        let random = self.score(by_episode, |row| row.epsilon >= MOSTLY_RANDOM);
        let (greedy, progress) = (
            self.evaluation.filter(|_| by_episode),
            latest.mean - random.map_or(0.0, |random| random.mean),
        );
        let is_far_below = |greedy: &Score| {
            latest.exceeds(*greedy, SURE) && latest.mean - greedy.mean > 0.2 * progress.abs()
        };
        if let Some(greedy) = greedy.filter(is_far_below) {
            let cures = self.cures([Cure::MoreSteps, Cure::RandomActions]);
            return Some(Finding::GreedyBelowTraining {
                greedy: greedy.mean,
                training: latest.mean,
                cures,
            });
        }
        // Random play can vary so much that even a vast gain is within its error.
        let beats = |random: Score| {
            latest.mean - random.mean > latest.deviation
                || [Some(latest), greedy].iter().flatten().any(|own| own.exceeds(random, SURE))
        };
        if let Some(random) = random.filter(|&random| !beats(random) && !never_varied(self.rows)) {
            use Cure::*;
            let constant = self.trainer.q.scales.rewards.doubtful_constant().map(Subtract);
            let usual = [NoPreset, NormalizeObservations, LowerLearningRate, MoreSteps, FrameStack];
            let cures = self.cures(constant.into_iter().chain(usual));
            return Some(Finding::NoBetterThanRandom {
                random: random.mean,
                latest: latest.mean,
                cures,
            });
        }
        // Less exploring raises a score too, so only rows that explore about as little as the last count.
        let most_epsilon = MOSTLY_GREEDY.min(self.rows.last()?.epsilon + 0.05);
        let earlier = stretch(1.0 - STRETCH, most_epsilon)?;
        let is_rising =
            latest.exceeds(earlier, SURE) && latest.mean - earlier.mean > 0.15 * progress.abs();
        (is_rising && !self.is_at_ceiling())
            .then_some(Finding::StillImproving { earlier: earlier.mean, latest: latest.mean })
    }

    /// The mean score of the chosen rows but the best and the worst, if there are enough to know its error.
    fn score(&self, by_episode: bool, chosen: impl Fn(&Metrics) -> bool) -> Option<Score> {
        let rows = self.rows.iter().filter(|row| chosen(row));
        let scores =
            rows.filter_map(|row| if by_episode { row.episode_return } else { row.step_reward });
        let mut scores: Vec<_> = scores.collect();
        scores.sort_by(f64::total_cmp);
        // One freak reward would otherwise decide it.
        (scores.len() >= 5).then(|| Score::of(scores[1..scores.len() - 1].to_vec()))
    }

    /// Whether the best score is being reached, so that only exploring holds training below it.
    fn is_at_ceiling(&self) -> bool {
        let tally = &self.trainer.state.tally;
        let is_best = |&&(score, length): &&(f64, u64)| {
            Some(score) == tally.best_score && Some(length) == self.time_limit()
        };
        self.evaluation.is_some_and(|greedy| tally.is_unbeaten(greedy.mean))
            || tally.recent.iter().filter(is_best).count() >= 2
    }
}

fn never_varied(rows: &[Metrics]) -> bool {
    let mut scores = rows.iter().filter_map(|row| row.episode_return);
    scores
        .next()
        .is_some_and(|first| scores.all(|score| (score - first).abs() <= 1e-9 * first.abs()))
}
