//! The goals in an observation, by Gymnasium's convention.

use std::ops::Range;

use crate::env::{Obs, Observation, Space};

/// The places in a frame of the keys `achieved_goal` and `desired_goal`.
#[derive(Clone, Debug)]
pub(crate) struct GoalKeys {
    in_bytes: bool,
    pub(crate) achieved: Range<usize>,
    pub(crate) desired: Range<usize>,
}

impl GoalKeys {
    /// `None` unless each key holds one array, and the one can stand in the other's place.
    pub(crate) fn find(space: &Space) -> Option<Self> {
        let leaves = space.leaves();
        let find = |path: &str| leaves.iter().find(|leaf| leaf.path == path);
        let (achieved, desired) = (find("obs.achieved_goal")?, find("obs.desired_goal")?);
        let is_alike = achieved.space == desired.space
            && !matches!(desired.space, Space::Text | Space::Sequence { .. });
        is_alike.then(|| Self {
            in_bytes: desired.in_bytes,
            achieved: achieved.range.clone(),
            desired: desired.range.clone(),
        })
    }

    /// Adds the numbers of one of the two goals in `frame` to `out`.
    pub(crate) fn read(&self, frame: Obs<'_>, goal: &Range<usize>, out: &mut Vec<f32>) {
        if self.in_bytes {
            out.extend(frame.bytes[goal.clone()].iter().map(|&byte| f32::from(byte)));
        } else {
            out.extend_from_slice(&frame.values[goal.clone()]);
        }
    }

    /// Makes `goal` the desired one in some of the `frames`, each of these `sizes`.
    pub(crate) fn desire(
        &self,
        goal: &[f32],
        frames: &mut Observation,
        sizes: (usize, usize),
        which: Range<usize>,
    ) {
        for frame in which {
            if self.in_bytes {
                let bytes = &mut frames.bytes[frame * sizes.1..][self.desired.clone()];
                bytes.iter_mut().zip(goal).for_each(|(byte, &number)| *byte = number as u8);
            } else {
                frames.values[frame * sizes.0..][self.desired.clone()].copy_from_slice(goal);
            }
        }
    }
}
