//! One lane's slots.

use rand::RngExt;

use super::frames::Frames;
use super::{Aim, MemoryShape, Minibatch, NewStep, SampledTransition, Shaping};
use crate::Rng;
use crate::env::{Obs, Observation};
use crate::target::DeadMove;

pub(super) const SLOT_BYTES: usize = size_of::<Slot>();
/// A large array grows by one part in this many. Doubling could take twice the address space needed.
pub(super) const GROWTH: usize = 32;
/// Arrays double until those of all the lanes come to this many bytes.
const SMALL_BYTES: usize = 1 << 22;

// Checkpoints hold these kinds of slot by their numbers.
/// No transition leaves the slot: it ends a truncated episode, or is the newest.
const OPEN: u8 = 0;
/// The next slot holds the next observation.
const CONTINUES: u8 = 1;
/// The discount is zero.
const STOPS: u8 = 2;
/// Added to the last two where earlier steps' returns end before this one.
const CUTS: u8 = 4;
/// Added to `CONTINUES` where the move changed nothing, and seems never to.
const DEAD: u8 = 8;
/// The most steps ahead at which a later frame is drawn.
const FUTURE: u64 = 100;

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) reward: f32,
    pub(super) action: u16,
    pub(super) kind: u8,
    /// The slots before it in its episode, up to 255, which is more than any stack.
    pub(super) age: u8,
}

/// Every array grows until it is full, and then wraps.
#[derive(Default)]
pub(super) struct Ring {
    /// The slots ever pushed.
    pub(super) head: u64,
    /// One more than the index of the newest transition.
    pub(super) end: u64,
    /// The index that stands at the start of the arrays on the current lap.
    pub(super) lap: u64,
    pub(super) slots: Vec<Slot>,
    pub(super) values: Vec<f32>,
    pub(super) masks: Vec<u8>,
    pub(super) mask_width: usize,
    /// Small byte frames are kept here, and large ones in `frames`.
    pub(super) bytes: Vec<u8>,
    pub(super) frames: Frames,
}

impl Ring {
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn stored(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn bytes(&self) -> usize {
        SLOT_BYTES * self.slots.len()
            + 4 * self.values.len()
            + self.masks.len()
            + self.bytes.len()
            + self.frames.bytes()
    }

    /// The bytes that its arrays will reserve when they next grow.
    pub(super) fn next_growth(&self, shape: &MemoryShape) -> usize {
        let lengths = [
            SLOT_BYTES * self.slots.len(),
            4 * self.values.len(),
            self.masks.len(),
            self.bytes.len(),
        ];
        let full = self.slots.len() == shape.slots();
        if full { 0 } else { lengths.into_iter().map(|bytes| growth(shape, bytes)).sum() }
    }

    pub(super) fn awaits_step(&self) -> bool {
        self.head > self.end
    }

    /// Where the slot of this index is in the arrays, found without a division.
    #[inline]
    fn place(&self, index: u64) -> usize {
        let offset = index.wrapping_sub(self.lap) as usize;
        if index >= self.lap { offset } else { offset.wrapping_add(self.slots.len()) }
    }

    #[inline]
    pub(super) fn holds(&self, shape: &MemoryShape, index: u64) -> bool {
        index < self.end
            && self.end - index <= shape.window as u64
            && self.slots[self.place(index)].kind != OPEN
    }

    /// Stores a step, and gives its index.
    #[inline]
    pub(super) fn push(&mut self, shape: &MemoryShape, new: NewStep<'_>) -> u64 {
        if let Some(obs) = new.first_obs {
            self.push_obs(shape, obs, 0);
        }
        self.end = self.head;
        let place = self.place(self.end - 1);
        let age = self.slots[place].age;
        let kind = if new.stops { STOPS } else { CONTINUES } | if new.cuts { CUTS } else { 0 };
        let kind = kind | if new.dead && !new.stops { DEAD } else { 0 };
        self.slots[place] = Slot { reward: new.reward, action: new.action as u16, kind, age };
        if let Some(obs) = new.next_obs {
            self.push_obs(shape, obs, age.saturating_add(1));
        }
        self.end - 1
    }

    fn push_obs(&mut self, shape: &MemoryShape, obs: Obs<'_>, age: u8) {
        if self.head - self.lap == shape.slots() as u64 {
            self.lap = self.head;
        }
        let place = (self.head - self.lap) as usize;
        put(
            &mut self.slots,
            place,
            shape,
            [Slot { reward: 0.0, action: 0, kind: OPEN, age }].into_iter(),
        );
        put(&mut self.values, place, shape, obs.values.iter().copied());
        self.mask_width = obs.mask.len();
        put(&mut self.masks, place, shape, obs.mask.iter().map(|&legal| legal.into()));
        self.head += 1;
        if shape.compresses() {
            self.frames.push(obs.bytes, shape.slots());
        } else {
            put(&mut self.bytes, place, shape, obs.bytes.iter().copied());
        }
    }

    /// The transition at `index`, and the index of its next observation. Its return stops early at
    /// a zero discount, at a truncation, before a step that cuts it and at the newest observation.
    /// With no `n_steps`, nothing cuts it.
    #[inline(always)]
    pub(super) fn transition(
        &self,
        index: u64,
        n_steps: Option<usize>,
        gamma: f32,
        shaping: Shaping,
    ) -> (SampledTransition, u64) {
        let (mut reward, mut discount, mut next) = (0.0, 1.0, index);
        let first = self.slots[self.place(index)];
        let dead = shaping.dead_moves.filter(|_| first.kind & DEAD != 0);
        for _ in 0..if dead.is_some() { 1 } else { n_steps.unwrap_or(usize::MAX) } {
            let slot = self.slots[self.place(next)];
            if slot.kind == OPEN || (slot.kind & CUTS != 0 && next != index && n_steps.is_some()) {
                break;
            }
            reward += discount * shaping.apply(slot.reward);
            if slot.kind & STOPS != 0 {
                reward += discount * gamma * shaping.ending;
                // Nothing uses the next observation, but a row must be there.
                (discount, next) = (0.0, index);
                break;
            }
            (discount, next) = (discount * gamma, next + 1);
        }
        let aim = dead.map_or(Aim::Equal, |[margin, least]| {
            Aim::Dead(DeadMove { margin, may_pay: first.reward > least })
        });
        (
            SampledTransition { action: first.action.into(), reward, discount, weight: 1.0, aim },
            next,
        )
    }

    /// Adds that transition to `batch`, with its two observations.
    #[inline]
    pub(super) fn read(
        &self,
        shape: &MemoryShape,
        index: u64,
        n_steps: Option<usize>,
        gamma: f32,
        shaping: Shaping,
        batch: &mut Minibatch,
    ) {
        let (transition, next) = self.transition(index, n_steps, gamma, shaping);
        batch.transitions.push(transition);
        self.stack(shape, index, &mut batch.obs, |_| None);
        self.read_next(shape, [index, next], batch);
    }

    #[inline]
    pub(super) fn slot(&self, index: u64) -> Slot {
        self.slots[self.place(index)]
    }

    pub(super) fn read_with_future(
        &self,
        shape: &MemoryShape,
        index: u64,
        rng: &mut Rng,
        batch: &mut Minibatch,
        later: &mut Observation,
    ) {
        let Slot { reward, kind, .. } = self.slots[self.place(index)];
        self.read_start(shape, index, reward, f32::from(kind & STOPS == 0), batch);
        self.read_next(shape, [index, index + 1], batch);
        let goes_on = |&at: &u64| self.slots[self.place(at)].kind != OPEN;
        let steps = (index..index + FUTURE).take_while(goes_on).count() as u32;
        later.clear();
        let single = MemoryShape { stack: 1, ..*shape };
        self.stack(&single, index + 1 + u64::from(rng.random_range(0..steps)), later, |_| None);
    }

    /// Adds the observation at `next` to `batch`, whose latest start is that at `index`.
    #[inline]
    fn read_next(&self, shape: &MemoryShape, [index, next]: [u64; 2], batch: &mut Minibatch) {
        // The two stacks overlap, and copying a frame is cheaper than decompressing it again.
        let decoded = &batch.obs.bytes[batch.obs.bytes.len() - shape.stack * shape.bytes..];
        let shared = |frame: u64| {
            let slot = (shape.stack - 1).checked_sub(index.checked_sub(frame)? as usize)?;
            Some(&decoded[slot * shape.bytes..][..shape.bytes])
        };
        self.stack(shape, next, &mut batch.next_obs, shared);
        self.read_masks([index, next], batch);
    }

    #[inline]
    pub(super) fn read_masks(&self, [index, next]: [u64; 2], batch: &mut Minibatch) {
        if self.mask_width == 0 {
            return;
        }
        for (index, out) in [(index, &mut batch.obs), (next, &mut batch.next_obs)] {
            let mask = &self.masks[self.place(index) * self.mask_width..][..self.mask_width];
            out.mask.extend(mask.iter().map(|&legal| legal != 0));
        }
    }

    /// Adds the observation and the action at `index` to `batch`, with this reward and discount.
    #[inline]
    pub(super) fn read_start(
        &self,
        shape: &MemoryShape,
        index: u64,
        reward: f32,
        discount: f32,
        batch: &mut Minibatch,
    ) {
        batch.transitions.push(SampledTransition {
            action: self.slot(index).action.into(),
            reward,
            discount,
            weight: 1.0,
            aim: Aim::Equal,
        });
        self.stack(shape, index, &mut batch.obs, |_| None);
    }

    /// Adds the frames that end at `index`, repeating an episode's first where there are too few.
    #[inline]
    pub(super) fn stack<'a>(
        &self,
        shape: &MemoryShape,
        index: u64,
        out: &mut Observation,
        known: impl Fn(u64) -> Option<&'a [u8]>,
    ) {
        if shape.stack == 1 && shape.bytes == 0 {
            let values = &self.values[self.place(index) * shape.values..][..shape.values];
            return extend(&mut out.values, values);
        }
        let age = if shape.stack > 1 { self.slots[self.place(index)].age.into() } else { 0 };
        for frame in (0..shape.stack as u64).rev().map(|back| index - back.min(age)) {
            let place = self.place(frame);
            extend(&mut out.values, &self.values[place * shape.values..][..shape.values]);
            if shape.bytes == 0 {
                continue;
            } else if !shape.compresses() {
                out.bytes.extend_from_slice(&self.bytes[place * shape.bytes..][..shape.bytes]);
            } else if let Some(bytes) = known(frame) {
                out.bytes.extend_from_slice(bytes);
            } else {
                self.frames.append(frame, &mut out.bytes);
            }
        }
    }

    pub(super) fn frames(&self, shape: &MemoryShape) -> impl Iterator<Item = Observation> {
        let single = MemoryShape { stack: 1, ..*shape };
        (self.head - self.slots.len() as u64..self.head).map(move |index| {
            let mut obs = Observation::default();
            self.stack(&single, index, &mut obs, |_| None);
            obs
        })
    }

    pub(super) fn is_sound(&self, shape: &MemoryShape, actions: usize, mask_width: usize) -> bool {
        let (count, compressed) = (self.slots.len(), shape.compresses());
        let sizes = [self.values.len(), self.masks.len(), self.bytes.len()];
        let widths = [shape.values, mask_width, if compressed { 0 } else { shape.bytes }];
        let slot_is_sound = |index: u64| {
            let slot = self.slots[self.place(index)];
            let kind = slot.kind & !(CUTS | DEAD);
            let closed = kind == STOPS || (kind == CONTINUES && index + 1 < self.head);
            let expected = if index >= self.end {
                slot.kind == OPEN
            } else {
                closed || (slot.kind == OPEN && index + 1 < self.end)
            };
            expected && usize::from(slot.action) < actions && u64::from(slot.age) <= index
        };
        self.head < 1 << 60
            && count as u64 == self.head.min(shape.slots() as u64)
            && self.lap == self.head.saturating_sub(1) / shape.slots() as u64 * shape.slots() as u64
            && self.head.checked_sub(self.end).is_some_and(|open| open <= 1)
            && (count == 0 || self.mask_width == mask_width)
            && sizes == widths.map(|width| width * count)
            && (self.head - count as u64..self.head).all(slot_is_sound)
            && (!compressed
                || self.frames.is_sound(self.head - count as u64..self.head, shape.bytes))
    }
}

/// Copies a short row inline, since a call to `memcpy` for each costs a tenth of a small update.
#[inline]
fn extend(out: &mut Vec<f32>, row: &[f32]) {
    if row.len() > 16 {
        return out.extend_from_slice(row);
    }
    let (quads, rest) = row.as_chunks::<4>();
    quads.iter().for_each(|quad| out.extend_from_slice(quad));
    rest.iter().for_each(|&value| out.push(value));
}

/// The bytes to add to a full array of this many.
fn growth(shape: &MemoryShape, bytes: usize) -> usize {
    bytes.min(SMALL_BYTES / shape.lanes).max(bytes / GROWTH)
}

/// Writes row number `place` of an array that will have a row for each slot.
#[inline]
fn put<T>(
    array: &mut Vec<T>,
    place: usize,
    shape: &MemoryShape,
    row: impl ExactSizeIterator<Item = T>,
) {
    let (width, length) = (row.len(), array.len());
    if place * width < length {
        array[place * width..].iter_mut().zip(row).for_each(|(old, new)| *old = new);
    } else {
        if length + width > array.capacity() {
            let more = growth(shape, size_of_val(array.as_slice())) / size_of::<T>();
            array.reserve_exact(more.max(width).min(shape.slots() * width - length));
        }
        array.extend(row);
    }
}
