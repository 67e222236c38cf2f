//! The parts of a row of input. A leaf of the observation space gives one, and another for each
//! further way in which a network is to read it.

use std::ops::Range;

use swiftq_nn::Embedding;

use super::sets::{self, SetMember};
use super::{CodeGrid, Encoding, ImageLayout, MaskKey, Role};
use crate::Result;
use crate::env::{Digit, Leaf, Space};

/// A discrete value with more choices than this is cheaper to look up than to spell out as a one-hot.
const LONGEST_ONE_HOT: usize = 256;

/// One reading of a leaf of the observation space, and its place in a row.
#[derive(Clone, Debug)]
pub(crate) struct EncodedLeaf {
    /// The leaf's index and path.
    pub(crate) leaf: usize,
    pub(crate) path: String,
    /// Whether it comes from an observation's `bytes`, and from where in one frame.
    pub(crate) in_bytes: bool,
    pub(crate) source: Range<usize>,
    pub(crate) role: Role,
    /// The index of the set that it is in, if any, and its share of that.
    pub(super) set: Option<(usize, SetMember)>,
    /// Where its first frame goes. Its other frames follow directly.
    pub(crate) start: usize,
}

/// The parts for a space, not yet placed, and the embedding that their labels need.
pub(super) fn choose(space: &Space, encoding: Encoding) -> Result<(Vec<EncodedLeaf>, Embedding)> {
    let Encoding { layout, pictures, table, embedding_size, grid_codes, .. } = encoding;
    let (leaves, mut parts, mut tables) = (space.leaves(), Vec::new(), Vec::new());
    let mut embedding = Embedding { codes: 0, rows: 0, width: embedding_size };
    for (index, leaf) in leaves.iter().enumerate() {
        let role = match leaf.space.digits().filter(|_| table) {
            Some(digits) => Role::Digits(digits),
            None => Role::of(leaf, layout, pictures)?,
        };
        let is_long = |digit: &Digit| !table && embedding_size > 0 && digit.size > LONGEST_ONE_HOT;
        let role = match role {
            Role::Digits(digits) if digits.iter().any(is_long) => {
                let first = embedding.rows;
                embedding.rows =
                    digits.iter().fold(first, |rows, digit| rows.saturating_add(digit.size));
                Role::Labels { digits, first }
            }
            role => role,
        };
        if matches!(role, Role::Numbers | Role::Flags) && layout != ImageLayout::Flat {
            tables.push((index, leaf));
        }
        parts.push(EncodedLeaf::new(index, leaf, role));
    }
    let sets = encoding.actions_for_sets.map_or(Vec::new(), |actions| sets::find(&tables, actions));
    for (index, leaf) in leaves.iter().enumerate().filter(|_| !table) {
        let is_picture = matches!(parts[index].role, Role::Image { is_picture: true, .. });
        let is_in_set =
            sets.iter().flatten().any(|member| member.leaf == index && member.for_actions);
        if is_picture || is_in_set || MaskKey::holds(leaf) {
            continue;
        }
        match CodeGrid::of(leaf, layout, grid_codes)? {
            Some(grid) if grid.is_exact && parts[index].role != Role::Numbers => {
                parts[index].role = Role::Codes(grid)
            }
            Some(grid) => parts.push(EncodedLeaf::new(index, leaf, Role::Codes(grid))),
            None => {}
        }
    }
    for (set, members) in sets.into_iter().enumerate() {
        for member in members {
            let (index, leaf) = (member.leaf, &leaves[member.leaf]);
            let part = EncodedLeaf {
                set: Some((set, member)),
                ..EncodedLeaf::new(index, leaf, member.role(leaf))
            };
            // An array is also read as it stands, since the order of its rows may matter.
            if matches!(leaf.space, Space::Sequence { .. }) {
                parts.retain(|part| part.leaf != index);
            }
            parts.push(part);
        }
    }
    Ok((parts, embedding))
}

impl EncodedLeaf {
    fn new(index: usize, leaf: &Leaf<'_>, role: Role) -> Self {
        let (path, in_bytes, source) = (leaf.path.clone(), leaf.in_bytes, leaf.range.clone());
        Self { leaf: index, path, in_bytes, source, role, set: None, start: 0 }
    }

    /// Its turn in a row: images come first, then sets, and then the rest.
    pub(super) fn turn(&self) -> usize {
        match self.role {
            Role::Image { .. } | Role::Codes(_) => usize::from(self.set.is_some()),
            _ => 2,
        }
    }

    /// The inputs that one frame of it gives a network.
    pub(crate) fn width(&self) -> usize {
        match &self.role {
            Role::Digits(digits) => digits.iter().map(|digit| digit.size).sum(),
            Role::Codes(grid) => grid.sides().iter().product(),
            _ => self.source.len() * self.repeats(),
        }
    }

    /// How many times each of its numbers stands in a row of input, one after another.
    #[inline]
    pub(crate) fn repeats(&self) -> usize {
        self.set.filter(|(_, member)| member.repeats).map_or(1, |(_, member)| member.rows)
    }

    pub(crate) fn has_remainders(&self) -> bool {
        !self.in_bytes && matches!(self.role, Role::Numbers | Role::Image { .. })
    }

    /// Whether this input of a row is one of its pixels, and it is a picture of floats.
    pub(super) fn has_pixel(&self, input: usize, stack: usize) -> bool {
        matches!(self.role, Role::Image { is_picture: true, stays_bytes: false, .. })
            && (self.start..self.start + stack * self.width()).contains(&input)
    }

    pub(crate) fn stays_bytes(&self) -> bool {
        matches!(self.role, Role::Image { stays_bytes: true, .. } | Role::Codes(_))
    }

    pub(super) fn is_copied(&self) -> bool {
        match self.role {
            Role::Numbers | Role::Flags => !self.in_bytes,
            Role::Digits(_) | Role::Labels { .. } | Role::Codes(_) => false,
            Role::Image { interleaved, stays_bytes, .. } => {
                interleaved == 1 && stays_bytes == self.in_bytes
            }
        }
    }

    /// Copies one frame, putting an image's channels first.
    #[inline]
    pub(super) fn copy<T: Copy, U>(&self, source: &[T], out: &mut [U], convert: impl Fn(T) -> U) {
        if let repeats @ 2.. = self.repeats() {
            let runs = source.iter().zip(out.chunks_exact_mut(repeats));
            return runs.for_each(|(&value, run)| run.fill_with(|| convert(value)));
        }
        let Role::Image {
            interleaved: interleaved @ 2.., shape: [channels, height, width], ..
        } = self.role
        else {
            return out.iter_mut().zip(source).for_each(|(out, &value)| *out = convert(value));
        };
        for (channel, plane) in out.chunks_exact_mut(height * width).take(channels).enumerate() {
            let (picture, colour) = (channel / interleaved, channel % interleaved);
            let pixels = source[picture * interleaved * plane.len()..].chunks_exact(interleaved);
            plane.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = convert(pixel[colour]));
        }
    }
}
