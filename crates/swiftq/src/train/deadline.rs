//! Finds out whether the observation shows when time runs out.
//!
//! A time limit that the agent cannot see is no part of its task, so the value of the last
//! observation still counts. One that it can see is the end of the task (Pardo et al. 2018). The last
//! observation is then one that no action is ever taken on, and its value would be a guess.

use serde::{Deserialize, Serialize};

use crate::env::Obs;
use crate::file_io::raw;

/// The truncations that it takes to be sure.
const ENOUGH: u64 = 4;
/// Only this many of an observation's values, and of its bytes, are watched.
const WATCHED: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Deadline {
    /// The least and the most that each number has been when acted on, and at a truncation.
    #[serde(with = "raw")]
    acted: Vec<[f32; 2]>,
    #[serde(with = "raw")]
    last: Vec<[f32; 2]>,
    truncations: u64,
    /// Whether every number has been ruled out as a clock.
    is_hidden: bool,
}

fn widen(ranges: &mut Vec<[f32; 2]>, obs: Obs<'_>) {
    let bytes = obs.bytes.iter().take(WATCHED).map(|&byte| f32::from(byte));
    let numbers = obs.values.iter().take(WATCHED).copied().chain(bytes);
    ranges
        .resize(obs.values.len().min(WATCHED) + obs.bytes.len().min(WATCHED), [f32::MAX, f32::MIN]);
    ranges
        .iter_mut()
        .zip(numbers)
        .for_each(|(range, x)| *range = [range[0].min(x), range[1].max(x)]);
}

impl Deadline {
    /// Takes in an observation that was acted on, and the next if the episode was truncated there.
    /// Says whether that was a deadline: some number is then beyond all that it has been before one.
    #[inline]
    pub(super) fn watch(&mut self, acted: Obs<'_>, last: Option<Obs<'_>>) -> bool {
        if self.is_hidden {
            return false;
        }
        widen(&mut self.acted, acted);
        let Some(last) = last else { return false };
        widen(&mut self.last, last);
        let mut ranges = self.acted.iter().zip(&self.last);
        self.is_hidden = !ranges.any(|(acted, last)| last[0] > acted[1] || last[1] < acted[0]);
        self.truncations = self.truncations.saturating_add(1);
        !self.is_hidden && self.truncations >= ENOUGH
    }
}

#[test]
fn a_clock_is_found_unless_it_runs_on_through_episodes_or_round_and_round() {
    let found = |clock: fn(u32, u32) -> u32| {
        let (mut deadline, mut found) = (Deadline::default(), false);
        for (episode, step) in (0..6).flat_map(|episode| (0..5).map(move |step| (episode, step))) {
            let [now, next] = [step, step + 1].map(|step| [1.0, clock(episode, step) as f32]);
            found = deadline.watch((&now).into(), (step == 4).then(|| (&next).into()));
        }
        found
    };
    assert!(found(|_, step| step) && found(|_, step| 5 - step));
    assert!(!found(|episode, step| 5 * episode + step) && !found(|_, step| step % 5));
}
