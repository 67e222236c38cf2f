//! The places from which a recurrent agent can replay an episode, each with what it recalled there.
//!
//! An episode has a bookmark at its start and then every [`SPACING`] steps. A *sequence* is the
//! steps under one or more neighbouring bookmarks. An episode is cut into sequences from its start, so
//! one that is no longer than a sequence is replayed whole, from an empty state. A later sequence
//! starts from a stored state, which is renewed whenever the steps before it are replayed (as in
//! R2D2, Kapturowski et al. 2019, but for the renewal).

use std::collections::VecDeque;
use std::ops::Range;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use swiftq_nn::Recurrence;

use super::{Memory, Minibatch, Position, Shaping};
use crate::Rng;
use crate::input::{Pasts, Recall};

/// The steps between an episode's bookmarks.
pub(crate) const SPACING: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
struct Bookmark {
    /// The index of its first step in the lane's ring, and the steps that it covers.
    start: u64,
    steps: u8,
    /// The bookmarks before it in its episode.
    rank: u64,
    recall: Recall,
}

/// Each lane's bookmarks, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bookmarks(Vec<VecDeque<Bookmark>>);

/// Steps that follow one another in an episode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sequence {
    pub(crate) lane: usize,
    /// The place among the lane's bookmarks of the one that it is replayed from.
    mark: usize,
    /// The indices of the steps that are learned from. Any between those and the bookmark only lead up to them.
    pub(crate) steps: Range<u64>,
}

/// How the rows of a minibatch of sequences hang together.
#[derive(Default)]
pub(crate) struct SequenceRows {
    pub(crate) pasts: Pasts,
    /// For each transition, the rows of its observation and of its next observation.
    pub(crate) rows: Vec<[usize; 2]>,
    /// The lane and the place of each bookmark that was passed, and the row before it.
    passed: Vec<[usize; 3]>,
}

impl SequenceRows {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.pasts.clear();
        self.rows.clear();
        self.passed.clear();
    }
}

impl Bookmark {
    fn end(&self) -> u64 {
        self.start + u64::from(self.steps)
    }
}

impl Sequence {
    pub(crate) fn positions(&self) -> impl Iterator<Item = Position> + use<> {
        let lane = self.lane;
        self.steps.clone().map(move |index| Position { lane, index })
    }
}

impl Bookmarks {
    /// The most bytes that they add to a step, which is where each episode has one step.
    pub(crate) fn bytes_per_step(cell: Recurrence) -> usize {
        2 * size_of::<Bookmark>() + 4 * cell.width / SPACING
    }

    /// Takes in the step just stored, which came after `age` others of its episode and began with this `recall`.
    pub(crate) fn push(&mut self, memory: &Memory, position: Position, age: u64, recall: &Recall) {
        self.0.resize(memory.shape.lanes, VecDeque::new());
        let marks = &mut self.0[position.lane];
        match marks.back_mut().filter(|_| !age.is_multiple_of(SPACING as u64)) {
            Some(latest) => latest.steps += 1,
            None => marks.push_back(Bookmark {
                start: position.index,
                steps: 1,
                rank: age / SPACING as u64,
                recall: recall.clone(),
            }),
        }
        let is_lost =
            |mark: &mut Bookmark| !memory.holds(Position { index: mark.start, ..position });
        while marks.pop_front_if(is_lost).is_some() {}
    }

    /// The sequence of at most `length` steps that a bookmark is in.
    fn sequence(&self, lane: usize, mark: usize, length: usize) -> Sequence {
        let (marks, each) = (&self.0[lane], (length / SPACING) as u64);
        let first = mark.saturating_sub((marks[mark].rank % each) as usize);
        let later = marks.range(mark + 1..).take_while(|later| later.rank % each != 0);
        let steps = marks[first].start..later.last().unwrap_or(&marks[mark]).end();
        Sequence { lane, mark: first, steps }
    }

    /// The sequence that a step is in. The few oldest steps, whose bookmark has gone, give the next.
    pub(crate) fn around(&self, Position { lane, index }: Position, length: usize) -> Sequence {
        let after = self.0[lane].partition_point(|mark| mark.start <= index);
        self.sequence(lane, after.saturating_sub(1), length)
    }

    /// Draws a sequence evenly, so that every step is as likely to be in it. There must be one.
    pub(crate) fn draw(&self, length: usize, rng: &mut Rng) -> Sequence {
        let most = self.0.iter().map(VecDeque::len).max().unwrap_or(0) as u32;
        loop {
            let lane = rng.random_range(0..self.0.len() as u32) as usize;
            let place = rng.random_range(0..most) as usize;
            let begins =
                |mark: &Bookmark| place == 0 || mark.rank.is_multiple_of((length / SPACING) as u64);
            if self.0[lane].get(place).is_some_and(begins) {
                return self.sequence(lane, place, length);
            }
        }
    }

    /// Fills `batch` with the transitions at `positions`, all of which it [covers](Self::covers).
    /// Each run of them is replayed from where its sequence begins.
    pub(crate) fn read_runs(
        &self,
        memory: &Memory,
        mut positions: &[Position],
        length: usize,
        returns: (usize, f32, Shaping),
        batch: &mut Minibatch,
    ) {
        batch.clear();
        while let Some(&first) = positions.first() {
            let mut run = self.around(first, length);
            run.steps.start = first.index;
            let count = run.positions().zip(positions).take_while(|(a, b)| a == *b).count();
            (run.steps.end, positions) = (first.index + count as u64, &positions[count..]);
            self.read(memory, &run, returns, batch);
        }
    }

    /// Adds a sequence to `batch`, with each observation once. Each transition sums up to
    /// `n_steps` rewards, but none from beyond the sequence.
    pub(crate) fn read(
        &self,
        memory: &Memory,
        &Sequence { lane, mark, ref steps }: &Sequence,
        (n_steps, gamma, shaping): (usize, f32, Shaping),
        batch: &mut Minibatch,
    ) {
        let (ring, from) = (&memory.rings[lane], &self.0[lane][mark]);
        let first_row = batch.sequences.pasts.len();
        let row = |index: u64| first_row + (index - from.start) as usize;
        let mut last = steps.end - 1;
        for index in steps.clone() {
            let most = n_steps.min((steps.end - index) as usize);
            let (transition, next) = ring.transition(index, Some(most), gamma, shaping);
            batch.transitions.push(transition);
            batch.sequences.rows.push([row(index), row(next)]);
            ring.read_masks([index, next], batch);
            last = last.max(next);
        }
        batch.sequences.pasts.begin(&from.recall);
        (from.start..last)
            .for_each(|index| batch.sequences.pasts.go_on(ring.slot(index).action.into()));
        (from.start..=last).for_each(|at| ring.stack(&memory.shape, at, &mut batch.obs, |_| None));
        let later = self.0[lane].range(mark + 1..).zip(mark + 1..);
        let passed = later.take_while(|(later, _)| later.rank > 0 && later.start <= steps.end);
        batch.sequences.passed.extend(passed.map(|(later, at)| [lane, at, row(later.start - 1)]));
    }

    /// Gives each bookmark that a minibatch passed the state that it now had after the row before.
    pub(crate) fn renew<'a>(
        &mut self,
        sequences: &SequenceRows,
        state: impl Fn(usize) -> &'a [f32],
    ) {
        for &[lane, mark, row] in &sequences.passed {
            state(row).clone_into(&mut self.0[lane][mark].recall.state);
        }
    }

    /// Whether those read from a file cover `memory`, and go on with episodes of these `ages`.
    pub(crate) fn is_sound(
        &self,
        memory: &Memory,
        cell: Option<Recurrence>,
        ages: impl Iterator<Item = Option<u64>>,
    ) -> bool {
        if cell.is_none() || memory.is_empty() {
            return self.0.is_empty();
        }
        let lane_is_sound = |(lane, (marks, age)): (usize, (&VecDeque<Bookmark>, Option<u64>))| {
            let is_held = |mark: &Bookmark| {
                mark.start < 1 << 60
                    && (1..=SPACING).contains(&mark.steps.into())
                    && (mark.start..mark.end()).all(|index| memory.holds(Position { lane, index }))
                    && mark.recall.is_sound(cell)
                    && mark.rank < 1 << 60
            };
            // One slot, which ends a truncated episode, may stand between two episodes.
            let follows = |(mark, next): (&Bookmark, &Bookmark)| match next.rank {
                0 => (mark.end()..=mark.end() + 1).contains(&next.start),
                rank => (rank, next.start) == (mark.rank + 1, mark.end()),
            };
            let age_at_end = |mark: &Bookmark| {
                mark.rank.saturating_mul(SPACING as u64).saturating_add(mark.steps.into())
            };
            marks.iter().all(is_held)
                && marks.iter().zip(marks.iter().skip(1)).all(follows)
                && marks.back().map_or(0, Bookmark::end) == memory.rings[lane].end()
                && age.is_none_or(|age| age == 0 || marks.back().map(age_at_end) == Some(age))
        };
        self.0.len() == memory.shape.lanes && self.0.iter().zip(ages).enumerate().all(lane_is_sound)
    }

    /// Whether a sequence can be made of the step there.
    pub(crate) fn covers(&self, Position { lane, index }: Position) -> bool {
        self.0.get(lane).and_then(VecDeque::front).is_some_and(|oldest| oldest.start <= index)
    }
}
