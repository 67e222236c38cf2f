//! Every schedule. The clock counts real transitions, so the number of lanes changes none of them.

/// When things happen in a run.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    /// The steps over which the learning rate and the priority correction move.
    pub(crate) span: u64,
    pub(crate) learning_starts: u64,
    pub(crate) cadence: Cadence,
    /// Updates in each round, or `None` for one for each step since the last round.
    pub(crate) updates: Option<u64>,
    pub(crate) sync_interval: Option<u64>,
    pub(crate) soft_target: bool,
    /// The first and the last value.
    pub(crate) epsilon: [f64; 2],
    pub(crate) decay: Decay,
    /// The first and the last value.
    pub(crate) rate: [f64; 2],
    pub(crate) rate_power: i32,
    /// What each returns to past the span, if that is more than its last value.
    pub(crate) extended_epsilon: f64,
    pub(crate) extended_rate: f64,
    pub(crate) priority_beta: f64,
}

/// What separates rounds of updates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cadence {
    Steps(u64),
    Episodes(u64),
}

/// What epsilon falls over.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Decay {
    Steps(f64),
    Episodes(f64),
}

impl Schedule {
    /// Past the span, a value rises to `extended` over a quarter as many steps again. A run that
    /// goes on for longer than was planned then still learns and explores.
    #[inline]
    fn extend(&self, planned: f64, extended: f64, steps: u64) -> f64 {
        if steps <= self.span || extended <= planned {
            return planned;
        }
        along([planned, extended], steps - self.span, self.span as f64 / 4.0)
    }

    /// Whether this step is so late in the budget that updates are too small to follow a change.
    #[inline]
    pub(crate) fn is_settling(&self, step: u64) -> bool {
        (self.span / 4 * 3..=self.span).contains(&step)
    }

    /// The earliest step at which an update can be due.
    pub(crate) fn first_update(&self) -> u64 {
        match self.cadence {
            Cadence::Steps(every) => (self.learning_starts / every + 1) * every,
            Cadence::Episodes(every) => every.max(self.learning_starts + 1),
        }
    }
}

/// Work that has fallen due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Update,
    Sync,
}

/// How far a run has come, and what it still owes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    pub(crate) steps: u64,
    pub(crate) episodes: u64,
    pub(crate) updates: u64,
    /// The steps and episodes whose work has been handed out or is in `updates_owed`.
    pub(crate) settled_steps: u64,
    pub(crate) settled_episodes: u64,
    pub(crate) last_round: u64,
    pub(crate) updates_owed: u64,
    pub(crate) blend_owed: bool,
}

impl Clock {
    /// The next piece of work that is due by this `step`, which is ahead of `steps` while lanes are stepping.
    #[inline]
    pub(crate) fn next_due(&mut self, schedule: &Schedule, step: u64) -> Option<Due> {
        loop {
            if std::mem::take(&mut self.blend_owed) {
                return Some(Due::Sync);
            } else if self.updates_owed > 0 {
                self.updates_owed -= 1;
                self.updates += 1;
                self.blend_owed = schedule.soft_target;
                return Some(Due::Update);
            } else if self.settled_steps < step {
                self.settled_steps += 1;
                if matches!(schedule.cadence, Cadence::Steps(every) if self.settled_steps.is_multiple_of(every))
                {
                    self.start_round(schedule);
                }
                if schedule
                    .sync_interval
                    .is_some_and(|every| self.settled_steps.is_multiple_of(every))
                {
                    return Some(Due::Sync);
                }
            } else if self.settled_episodes < self.episodes {
                self.settled_episodes += 1;
                if matches!(schedule.cadence, Cadence::Episodes(every) if self.settled_episodes.is_multiple_of(every))
                {
                    self.start_round(schedule);
                }
            } else {
                return None;
            }
        }
    }

    fn start_round(&mut self, schedule: &Schedule) {
        if self.settled_steps > schedule.learning_starts {
            self.updates_owed = schedule.updates.unwrap_or(self.settled_steps - self.last_round);
        }
        self.last_round = self.settled_steps;
    }

    /// The share of actions that are random, which is all of them during the warm-up.
    pub(crate) fn epsilon(&self, schedule: &Schedule) -> f64 {
        let planned = match schedule.decay {
            _ if self.steps < schedule.learning_starts => 1.0,
            Decay::Steps(span) => along(schedule.epsilon, self.steps, span),
            Decay::Episodes(span) => along(schedule.epsilon, self.episodes, span),
        };
        schedule.extend(planned, schedule.extended_epsilon, self.steps)
    }

    pub(crate) fn learning_rate(&self, schedule: &Schedule) -> f64 {
        let ([first, last], span) = (schedule.rate, schedule.span as f64);
        let left = along([1.0, 0.0], self.settled_steps, span);
        let planned = last + (first - last) * left.powi(schedule.rate_power);
        schedule.extend(planned, schedule.extended_rate, self.settled_steps)
    }

    pub(crate) fn priority_beta(&self, schedule: &Schedule) -> f64 {
        along([schedule.priority_beta, 1.0], self.settled_steps, schedule.span as f64)
    }

    /// Whether a clock read from a file is one that a run could have reached.
    pub(crate) fn is_sound(&self, lanes: usize) -> bool {
        let counts = [self.steps, self.settled_steps, self.updates, self.updates_owed];
        counts.iter().all(|&count| count < 1 << 60)
            && self.steps.abs_diff(self.settled_steps) <= lanes as u64
            && self
                .episodes
                .checked_sub(self.settled_episodes)
                .is_some_and(|owed| owed <= lanes as u64)
            && self.episodes <= self.steps
            && self.last_round <= self.settled_steps
    }
}

/// A straight line from `first` to `last` over `span`, and flat after it.
fn along([first, last]: [f64; 2], count: u64, span: f64) -> f64 {
    if count as f64 >= span { last } else { first + (last - first) * count as f64 / span }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::stored::StoredClock;

    fn schedule() -> Schedule {
        Schedule {
            span: 1000,
            learning_starts: 0,
            cadence: Cadence::Steps(10),
            updates: Some(1),
            sync_interval: Some(501),
            soft_target: false,
            epsilon: [1.0, 0.1],
            decay: Decay::Steps(1000.0),
            rate: [1.0, 0.5],
            rate_power: 1,
            extended_epsilon: 0.0,
            extended_rate: 0.0,
            priority_beta: 0.4,
        }
    }

    fn work(clock: &mut Clock, schedule: &Schedule, lanes: u64, until: u64) -> Vec<Due> {
        let mut work = Vec::new();
        while clock.steps < until {
            clock.steps += lanes;
            work.extend(std::iter::from_fn(|| clock.next_due(schedule, clock.steps)));
        }
        work
    }

    #[test]
    fn the_target_period_does_not_drift_with_lanes_or_a_resume() {
        for lanes in [1, 4] {
            let syncs = |work: Vec<Due>| work.iter().filter(|&&due| due == Due::Sync).count();
            let mut clock = Clock::default();
            assert_eq!(syncs(work(&mut clock, &schedule(), lanes, 5004)), 9);
            let stored = StoredClock::serialize(&clock, serde_json::value::Serializer).unwrap();
            let mut resumed = StoredClock::deserialize(stored).unwrap();
            assert_eq!(syncs(work(&mut resumed, &schedule(), lanes, 5020)), 1);
            assert_eq!(resumed.updates, 502);
        }
    }

    #[test]
    fn a_soft_target_moves_after_every_update() {
        let schedule =
            Schedule { soft_target: true, sync_interval: None, updates: Some(2), ..schedule() };
        assert_eq!(
            work(&mut Clock::default(), &schedule, 1, 10),
            [Due::Update, Due::Sync].repeat(2)
        );
    }

    #[test]
    fn work_done_while_lanes_step_is_not_done_again() {
        let mut clock = Clock { steps: 8, ..Clock::default() };
        assert_eq!(clock.next_due(&schedule(), 12), Some(Due::Update));
        assert_eq!(work(&mut clock, &schedule(), 4, 16), []);
    }

    #[test]
    fn rounds_can_follow_episodes_and_match_their_length() {
        let schedule = Schedule { cadence: Cadence::Episodes(1), updates: None, ..schedule() };
        let mut clock = Clock::default();
        assert_eq!(work(&mut clock, &schedule, 1, 6), []);
        clock.episodes += 1;
        assert_eq!(work(&mut clock, &schedule, 1, 7), [Due::Update; 7]);
    }

    #[test]
    fn values_fall_in_a_line_and_then_stay() {
        let mut clock = Clock::default();
        work(&mut clock, &schedule(), 1, 500);
        assert!((clock.epsilon(&schedule()) - 0.55).abs() < 1e-12);
        assert_eq!(
            (clock.learning_rate(&schedule()), clock.priority_beta(&schedule())),
            (0.75, 0.7)
        );
        assert_eq!(clock.learning_rate(&Schedule { rate_power: 2, ..schedule() }), 0.625);
        assert_eq!(clock.epsilon(&Schedule { decay: Decay::Episodes(10.0), ..schedule() }), 1.0);
        work(&mut clock, &schedule(), 1, 3000);
        assert_eq!((clock.epsilon(&schedule()), clock.learning_rate(&schedule())), (0.1, 0.5));
        let extended =
            Schedule { extended_epsilon: 0.2, extended_rate: 0.75, span: 2500, ..schedule() };
        // 500 steps past the span is four fifths of the way.
        assert!((clock.epsilon(&extended) - 0.18).abs() < 1e-12);
        assert!((clock.learning_rate(&extended) - 0.7).abs() < 1e-12);
    }
}
