//! Large byte frames, stored losslessly as their difference from a recent key frame.
//!
//! A difference is a bitmap of the 8-byte words that changed, the XOR of those words, and the XOR of
//! any bytes after the last whole word. LZ4 then compresses that. Given the whole XOR, it would spend
//! most of its time writing runs of zeros.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;

use lz4_flex::block;
use serde::{Deserialize, Serialize};

use crate::file_io::raw;

/// Below this size a frame costs more to decompress than it saves.
pub(super) fn worth_compressing(bytes: usize) -> bool {
    bytes >= 1024
}

const WORD: usize = 8;

thread_local! {
    /// Room to unpack a difference. Clearing new room for each would cost as much as unpacking it.
    static DIFFERENCE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

fn bitmap_bytes(frame_bytes: usize) -> usize {
    (frame_bytes / WORD).div_ceil(64) * WORD
}

fn xor(a: [u8; WORD], b: [u8; WORD]) -> [u8; WORD] {
    (u64::from_le_bytes(a) ^ u64::from_le_bytes(b)).to_le_bytes()
}

fn write_difference(frame: &[u8], key: &[u8], out: &mut Vec<u8>) {
    let ((words, rest), (key_words, key_rest)) = (frame.as_chunks(), key.as_chunks());
    out.clear();
    out.resize(bitmap_bytes(frame.len()), 0);
    for (i, (&word, &key)) in words.iter().zip(key_words).enumerate() {
        if word != key {
            out[i / 8] |= 1 << (i % 8);
            out.extend(xor(word, key));
        }
    }
    out.extend(rest.iter().zip(key_rest).map(|(byte, key)| byte ^ key));
}

/// Turns a copy of the key into the frame, or gives `None` if the difference does not fit it.
fn apply_difference(difference: &[u8], frame: &mut [u8]) -> Option<()> {
    let (bitmap, changes) = difference.split_at_checked(bitmap_bytes(frame.len()))?;
    let ((words, rest), (mut changes, last)) = (frame.as_chunks_mut(), changes.as_chunks());
    for (i, &bits) in bitmap.as_chunks().0.iter().enumerate() {
        let mut bits = u64::from_le_bytes(bits);
        while bits != 0 {
            let word = words.get_mut(64 * i + bits.trailing_zeros() as usize)?;
            *word = xor(*word, *changes.split_off_first()?);
            bits &= bits - 1;
        }
    }
    rest.iter_mut().zip(last).for_each(|(byte, change)| *byte ^= change);
    (changes.is_empty() && last.len() == rest.len()).then_some(())
}

/// A key frame and the frames that followed it. Checkpoints hold it as it is, so it is a part of
/// their format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FrameGroup {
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

#[derive(Default)]
pub(super) struct Frames {
    pub(super) groups: VecDeque<FrameGroup>,
    difference: Vec<u8>,
    compressed: Vec<u8>,
}

impl FrameGroup {
    fn end(&self) -> u64 {
        self.first + self.ends.len() as u64
    }

    fn bytes(&self) -> usize {
        self.key.len() + self.differences.len() + 4 * self.ends.len()
    }

    /// Adds one of its frames to `out`.
    fn decode(&self, frame: usize, out: &mut Vec<u8>) -> Option<()> {
        let (start, size) = (out.len(), self.key.len());
        out.extend_from_slice(&self.key);
        if frame == 0 {
            return Some(());
        }
        let compressed =
            self.differences.get(self.ends[frame - 1] as usize..self.ends[frame] as usize)?;
        DIFFERENCE.with_borrow_mut(|difference| {
            difference.resize(size + bitmap_bytes(size), 0);
            let length = block::decompress_into(compressed, difference).ok()?;
            apply_difference(&difference[..length], &mut out[start..])
        })
    }
}

impl Frames {
    /// A group is not judged on fewer frames than this, since one busy frame proves little.
    const SHORTEST_GROUP: usize = 16;
    const LONGEST_GROUP: usize = 128;

    pub(super) fn new(groups: VecDeque<FrameGroup>) -> Self {
        Self { groups, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.groups.iter().map(FrameGroup::bytes).sum()
    }

    /// Adds a frame, and frees the groups that hold none of the latest `keep`.
    pub(super) fn push(&mut self, frame: &[u8], keep: usize) {
        let index = self.groups.back().map_or(0, FrameGroup::end);
        if !self.extend_group(frame) {
            if let Some(full) = self.groups.back_mut() {
                full.differences.shrink_to_fit();
                full.ends.shrink_to_fit();
            }
            self.groups.push_back(FrameGroup {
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
        write_difference(frame, &group.key, &mut self.difference);
        self.compressed.resize(block::get_maximum_output_size(self.difference.len()), 0);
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
        group.decode((index - group.first) as usize, out).expect("frames are checked when loaded");
    }

    /// Whether exactly the frames up to the end of `held` were pushed, and all in it can be read.
    pub(super) fn is_sound(&self, held: Range<u64>, frame_bytes: usize) -> bool {
        let mut frame = Vec::new();
        let mut next = self.groups.front().map_or(0, |group| group.first).min(held.start);
        let mut follows = |group: &FrameGroup| {
            let sound =
                group.first == next && group.key.len() == frame_bytes && !group.ends.is_empty();
            next += group.ends.len() as u64;
            sound
                && (0..group.ends.len()).all(|index| {
                    frame.clear();
                    group.decode(index, &mut frame).is_some()
                })
        };
        self.groups.iter().all(&mut follows) && next == held.end
    }
}
