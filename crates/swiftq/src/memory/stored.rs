//! Replay as a checkpoint holds it. The names and layouts here are the file format, which
//! docs/formats.md describes. Large arrays are borrowed for writing, and moved after reading.

use std::borrow::Cow;
use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::frames::{FrameGroup, Frames};
use super::ring::{Ring, Slot};
use super::{Memory, MemoryShape, Position, Priorities};
use crate::file_io::raw;

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredMemory<'a> {
    rings: Vec<StoredRing<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredRing<'a> {
    head: u64,
    end: u64,
    lap: u64,
    #[serde(serialize_with = "raw::serialize_as::<StoredSlot, _, _>")]
    #[serde(deserialize_with = "raw::deserialize_as::<StoredSlot, _, _, _>")]
    slots: Cow<'a, [Slot]>,
    #[serde(with = "raw")]
    values: Cow<'a, [f32]>,
    #[serde(with = "raw")]
    masks: Cow<'a, [u8]>,
    mask_width: usize,
    #[serde(with = "raw")]
    bytes: Cow<'a, [u8]>,
    frames: StoredFrames<'a>,
}

/// These eight bytes can never change. Anything more about a slot needs an array of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StoredSlot {
    reward: f32,
    action: u16,
    kind: u8,
    age: u8,
}

#[derive(Serialize, Deserialize)]
struct StoredFrames<'a> {
    groups: Cow<'a, VecDeque<FrameGroup>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPosition {
    lane: usize,
    index: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPriorities<'a> {
    tree: StoredTree<'a>,
    greatest: f32,
}

/// The first level holds the priorities. Format 1 also has levels of sums, which are not used.
#[derive(Serialize, Deserialize)]
struct StoredTree<'a> {
    levels: Vec<StoredLevel<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredLevel<'a> {
    #[serde(with = "raw")]
    children: Cow<'a, [f32]>,
}

impl<'a> StoredMemory<'a> {
    pub(crate) fn of(memory: &'a Memory) -> Self {
        let stored = |ring: &'a Ring| StoredRing {
            head: ring.head,
            end: ring.end,
            lap: ring.lap,
            slots: Cow::from(&ring.slots),
            values: Cow::from(&ring.values),
            masks: Cow::from(&ring.masks),
            mask_width: ring.mask_width,
            bytes: Cow::from(&ring.bytes),
            frames: StoredFrames { groups: Cow::Borrowed(&ring.frames.groups) },
        };
        Self { rings: memory.rings.iter().map(stored).collect() }
    }

    /// The memory, if it is a sound one of this shape, these actions and this width of mask.
    pub(crate) fn load(self, shape: MemoryShape, actions: usize, mask: usize) -> Option<Memory> {
        let loaded = |ring: StoredRing<'_>| Ring {
            head: ring.head,
            end: ring.end,
            lap: ring.lap,
            slots: ring.slots.into_owned(),
            values: ring.values.into_owned(),
            masks: ring.masks.into_owned(),
            mask_width: ring.mask_width,
            bytes: ring.bytes.into_owned(),
            frames: Frames::new(ring.frames.groups.into_owned()),
        };
        let rings: Vec<_> = self.rings.into_iter().map(loaded).collect();
        let sound = rings.iter().all(|ring| ring.is_sound(&shape, actions, mask));
        (sound && rings.len() == shape.lanes).then_some(Memory { shape, rings })
    }
}

impl<'a> StoredPriorities<'a> {
    pub(crate) fn of(priorities: &'a Priorities) -> Self {
        let levels = vec![StoredLevel { children: priorities.tree.leaves().into() }];
        Self { tree: StoredTree { levels }, greatest: priorities.greatest }
    }

    /// The priorities, if they fit `memory`.
    pub(crate) fn load(self, memory: &Memory) -> Option<Priorities> {
        let leaves = self.tree.levels.first().map_or(&[][..], |level| &level.children);
        Priorities::from_leaves(leaves, self.greatest, memory)
    }
}

impl From<Slot> for StoredSlot {
    fn from(Slot { reward, action, kind, age }: Slot) -> Self {
        Self { reward, action, kind, age }
    }
}

impl From<StoredSlot> for Slot {
    fn from(StoredSlot { reward, action, kind, age }: StoredSlot) -> Self {
        Self { reward, action, kind, age }
    }
}

impl From<Position> for StoredPosition {
    fn from(Position { lane, index }: Position) -> Self {
        Self { lane, index }
    }
}

impl From<StoredPosition> for Position {
    fn from(StoredPosition { lane, index }: StoredPosition) -> Self {
        Self { lane, index }
    }
}
