//! Large byte frames, stored losslessly as LZ4 of their difference from a recent key frame.

use std::collections::VecDeque;
use std::ops::Range;

use lz4_flex::block;
use serde::{Deserialize, Serialize};

use crate::storage::raw;

/// Below this size a frame costs more to decompress than it saves.
pub(super) fn worth_compressing(bytes: usize) -> bool {
    bytes >= 1024
}

/// A key frame and the frames that followed it.
#[derive(Serialize, Deserialize)]
struct Group {
    /// The index of the key frame.
    first: u64,
    #[serde(with = "raw")]
    key: Vec<u8>,
    #[serde(with = "raw")]
    differences: Vec<u8>,
    /// Where each frame's difference ends. The key frame's is empty.
    #[serde(with = "raw")]
    ends: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Frames {
    groups: VecDeque<Group>,
    #[serde(skip)]
    difference: Vec<u8>,
    #[serde(skip)]
    compressed: Vec<u8>,
}

impl Group {
    fn end(&self) -> u64 {
        self.first + self.ends.len() as u64
    }

    fn bytes(&self) -> usize {
        self.key.len() + self.differences.len() + 4 * self.ends.len()
    }

    fn decode(&self, frame: usize, out: &mut [u8]) -> Option<()> {
        if frame == 0 {
            out.copy_from_slice(&self.key);
            return Some(());
        }
        let difference =
            self.differences.get(self.ends[frame - 1] as usize..self.ends[frame] as usize)?;
        (block::decompress_into(difference, out).ok()? == out.len()).then_some(())?;
        out.iter_mut().zip(&self.key).for_each(|(byte, key)| *byte ^= key);
        Some(())
    }
}

impl Frames {
    /// A group is not judged on fewer frames than this, since one busy frame proves little.
    const SHORTEST_GROUP: usize = 16;
    const LONGEST_GROUP: usize = 128;

    pub(super) fn bytes(&self) -> usize {
        self.groups.iter().map(Group::bytes).sum()
    }

    /// Adds a frame, and frees the groups that hold none of the latest `keep`.
    pub(super) fn push(&mut self, frame: &[u8], keep: usize) {
        let index = self.groups.back().map_or(0, Group::end);
        if !self.extend_group(frame) {
            if let Some(full) = self.groups.back_mut() {
                full.differences.shrink_to_fit();
                full.ends.shrink_to_fit();
            }
            self.groups.push_back(Group {
                first: index,
                key: frame.to_vec(),
                differences: Vec::new(),
                ends: vec![0],
            });
        }
        while self.groups.front().is_some_and(|group| group.end() + keep as u64 <= index + 1) {
            self.groups.pop_front();
        }
    }

    /// Adds the frame to the last group, unless it would be cheaper as a new key.
    fn extend_group(&mut self, frame: &[u8]) -> bool {
        let Some(group) = self.groups.back_mut() else { return false };
        self.difference.clear();
        self.difference.extend(frame.iter().zip(&group.key).map(|(byte, key)| byte ^ key));
        self.compressed.resize(block::get_maximum_output_size(frame.len()), 0);
        let size =
            block::compress_into(&self.difference, &mut self.compressed).unwrap_or(usize::MAX);
        // The mean cost of a frame is least where the next one would cost more than that mean.
        let count = group.ends.len();
        let drifted = count >= Self::SHORTEST_GROUP && size > group.bytes() / count;
        if size >= frame.len() || drifted || count == Self::LONGEST_GROUP {
            return false;
        }
        group.differences.extend_from_slice(&self.compressed[..size]);
        group.ends.push(group.differences.len() as u32);
        true
    }

    /// Adds the frame of this index to `out`.
    pub(super) fn append(&self, index: u64, out: &mut Vec<u8>) {
        let group = &self.groups[self.groups.partition_point(|group| group.first <= index) - 1];
        let start = out.len();
        out.resize(start + group.key.len(), 0);
        group
            .decode((index - group.first) as usize, &mut out[start..])
            .expect("frames are checked when loaded");
    }

    /// Whether exactly the frames up to the end of `held` were pushed, and all in it can be read.
    pub(super) fn is_sound(&self, held: Range<u64>, frame_bytes: usize) -> bool {
        let mut frame = vec![0; frame_bytes];
        let mut next = self.groups.front().map_or(0, |group| group.first).min(held.start);
        let mut follows = |group: &Group| {
            let sound =
                group.first == next && group.key.len() == frame_bytes && !group.ends.is_empty();
            next += group.ends.len() as u64;
            sound && (0..group.ends.len()).all(|index| group.decode(index, &mut frame).is_some())
        };
        self.groups.iter().all(&mut follows) && next == held.end
    }
}
