//! What observations and actions look like, in Gymnasium's terms.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::TEXT_FLAGS;
use crate::Result;
use crate::error::refuse;

/// A set of observations or actions.
///
/// An [`Observation`](super::Observation) holds the numbers of each [leaf](Space::leaves) in order,
/// row-major. Text and Boxes of bytes or booleans go in its `bytes`, and all else in its `values`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    /// One whole number.
    Discrete {
        /// How many there are.
        n: usize,
        /// The smallest.
        start: i64,
    },
    /// An array of whole numbers.
    MultiDiscrete {
        /// The array's shape.
        shape: Vec<usize>,
        /// How many values each element has.
        sizes: Vec<usize>,
        /// Each element's smallest value.
        starts: Vec<i64>,
    },
    /// An array of zeros and ones.
    MultiBinary {
        /// The array's shape.
        shape: Vec<usize>,
    },
    /// An array of numbers, or an image.
    Box {
        /// The array's shape.
        shape: Vec<usize>,
        /// What it holds.
        element: Element,
    },
    /// Words, held as the flags that [`text_flags`](super::text_flags) gives.
    Text,
    /// Members that come and go, in no order that matters. [`Space::sequence`] makes one.
    Sequence {
        /// What each is.
        member: Box<Space>,
        /// The most members, and the numbers in the row of each: a 1, then its `values`, then its
        /// `bytes`. The rows after the last member are zeros.
        shape: [usize; 2],
    },
    /// Several spaces in order.
    Tuple(Vec<Space>),
    /// Several named spaces in order.
    Dict(Vec<(String, Space)>),
}

/// What a [`Space::Box`] holds. Inclusive bounds are one for each element, or one for all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    /// Any finite numbers.
    Float,
    /// Whole numbers, with their lower and upper bounds.
    Int(Vec<i64>, Vec<i64>),
    /// Bytes, with their lower and upper bounds.
    Byte(Vec<i64>, Vec<i64>),
    /// Zeros and ones, held as bytes.
    Bool,
}

/// A part of a space that is not a tuple or a dict.
#[derive(Clone, Debug)]
pub struct Leaf<'a> {
    /// The keys and indices that lead to it, joined by dots after `obs`.
    pub path: String,
    /// The part itself.
    pub space: &'a Space,
    /// Whether it is held in an observation's `bytes`, and not its `values`.
    pub in_bytes: bool,
    /// Its place there.
    pub range: Range<usize>,
}

/// The values that one number of a finite space can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digit {
    /// The smallest.
    pub start: i64,
    /// How many there are.
    pub size: usize,
}

/// Whole numbers up to this size are exact in an `f32`.
const EXACT: i64 = 1 << 24;

impl Space {
    /// The most actions, counting every combination of a multiple space.
    pub const MAX_ACTIONS: usize = 1 << 16;
    /// The most numbers in one observation.
    pub const MAX_ELEMENTS: usize = 1 << 24;
    /// The deepest nesting of tuples and dicts.
    pub const MAX_DEPTH: usize = 16;

    /// The whole numbers from 0 to `n - 1`.
    pub fn discrete(n: usize) -> Self {
        Self::Discrete { n, start: 0 }
    }

    /// A list of whole numbers, each from 0 to its size less one.
    pub fn multi_discrete(sizes: &[usize]) -> Self {
        Self::MultiDiscrete {
            shape: vec![sizes.len()],
            sizes: sizes.to_vec(),
            starts: vec![0; sizes.len()],
        }
    }

    /// An array of floats.
    pub fn floats(shape: &[usize]) -> Self {
        Self::Box { shape: shape.to_vec(), element: Element::Float }
    }

    /// An array of bytes from 0 to 255, such as an image.
    pub fn bytes(shape: &[usize]) -> Self {
        Self::Box { shape: shape.to_vec(), element: Element::Byte(vec![0], vec![255]) }
    }

    /// Up to `limit` members of another space.
    pub fn sequence(member: Self, limit: usize) -> Self {
        let (values, bytes) = member.lengths();
        Self::Sequence {
            member: member.into(),
            shape: [limit, values.saturating_add(bytes).saturating_add(1)],
        }
    }

    /// The shape of a leaf's array, empty for a single number.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::MultiDiscrete { shape, .. }
            | Self::MultiBinary { shape }
            | Self::Box { shape, .. } => shape,
            Self::Text => &[TEXT_FLAGS],
            Self::Sequence { shape, .. } => shape,
            Self::Discrete { .. } | Self::Tuple(_) | Self::Dict(_) => &[],
        }
    }

    fn elements(&self) -> usize {
        self.shape().iter().fold(1, |count, &side| count.saturating_mul(side))
    }

    pub(super) fn children(&self) -> Option<Vec<(String, &Space)>> {
        match self {
            Self::Tuple(parts) => {
                Some(parts.iter().enumerate().map(|(i, part)| (i.to_string(), part)).collect())
            }
            Self::Dict(parts) => {
                Some(parts.iter().map(|(key, part)| (key.clone(), part)).collect())
            }
            _ => None,
        }
    }

    /// Its leaves, in the order in which an observation holds them.
    pub fn leaves(&self) -> Vec<Leaf<'_>> {
        let (mut leaves, mut ends) = (Vec::new(), [0usize; 2]);
        let mut pending = vec![("obs".to_owned(), self)];
        while let Some((path, space)) = pending.pop() {
            if let Some(children) = space.children() {
                pending.extend(
                    children.into_iter().rev().map(|(key, part)| (format!("{path}.{key}"), part)),
                );
                continue;
            }
            let in_bytes = matches!(
                space,
                Self::Text | Self::Box { element: Element::Byte(..) | Element::Bool, .. }
            );
            let end = &mut ends[usize::from(in_bytes)];
            let range = *end..end.saturating_add(space.elements());
            *end = range.end;
            leaves.push(Leaf { path, space, in_bytes, range });
        }
        leaves
    }

    /// The lengths of an observation's `values` and `bytes`.
    pub fn lengths(&self) -> (usize, usize) {
        let leaves = self.leaves();
        let end = |in_bytes| {
            leaves.iter().rfind(|leaf| leaf.in_bytes == in_bytes).map_or(0, |leaf| leaf.range.end)
        };
        (end(false), end(true))
    }

    /// The range of each of its numbers in order, or `None` if one has no small whole range.
    pub fn digits(&self) -> Option<Vec<Digit>> {
        let binary = || Some(vec![Digit { start: 0, size: 2 }; self.elements()]);
        match self {
            Self::Discrete { n, start } => Some(vec![Digit { start: *start, size: *n }]),
            Self::MultiDiscrete { sizes, starts, .. } => Some(
                sizes.iter().zip(starts).map(|(&size, &start)| Digit { start, size }).collect(),
            ),
            Self::MultiBinary { .. } | Self::Box { element: Element::Bool, .. } => binary(),
            Self::Box { element: Element::Float, .. } | Self::Text | Self::Sequence { .. } => None,
            Self::Box { element: Element::Int(low, high) | Element::Byte(low, high), .. } => {
                let bounds = low.iter().cycle().zip(high.iter().cycle()).take(self.elements());
                let digit = |(&low, &high): (&i64, &i64)| {
                    (-EXACT <= low && low <= high && high <= EXACT)
                        .then(|| Digit { start: low, size: (high - low + 1) as usize })
                };
                bounds.map(digit).collect()
            }
            Self::Tuple(_) | Self::Dict(_) => {
                let parts: Option<Vec<_>> =
                    self.leaves().iter().map(|leaf| leaf.space.digits()).collect();
                parts.map(|parts| parts.concat())
            }
        }
    }

    /// How many members it has, or `None` if they are endless or too many to count.
    pub fn count(&self) -> Option<usize> {
        self.digits()?.iter().try_fold(1usize, |count, digit| count.checked_mul(digit.size))
    }

    /// The numbers of its member number `index`, the last one changing fastest. This turns an
    /// action as swiftq counts it into the action space's own. Empty if the space is not finite.
    pub fn member(&self, mut index: usize) -> Vec<i64> {
        let digits = self.digits().unwrap_or_default();
        let mut numbers = vec![0; digits.len()];
        for (number, digit) in numbers.iter_mut().zip(digits).rev() {
            *number = digit.start + (index % digit.size) as i64;
            index /= digit.size;
        }
        numbers
    }

    /// Checks that it is well formed and within the limits.
    pub(crate) fn check(&self, depth: usize) -> Result<()> {
        if let Some(children) = self.children() {
            if depth == Self::MAX_DEPTH {
                refuse!("the space is nested more than {} deep; flatten it", Self::MAX_DEPTH);
            }
            children.iter().try_for_each(|(_, part)| part.check(depth + 1))?;
        }
        let (values, bytes) = self.lengths();
        if !(1..=Self::MAX_ELEMENTS).contains(&values.saturating_add(bytes)) {
            refuse!("the space {self} must hold from 1 to {} numbers", Self::MAX_ELEMENTS);
        }
        let exact = |size: usize, start: i64| {
            (1..=EXACT as usize).contains(&size)
                && (-EXACT..=EXACT - size as i64 + 1).contains(&start)
        };
        let bounds = |bounds: &[i64]| bounds.len() == 1 || bounds.len() == self.elements();
        match self {
            Self::MultiDiscrete { sizes, starts, .. }
                if [sizes.len(), starts.len()] != [self.elements(); 2] =>
            {
                refuse!("a MultiDiscrete space needs one size and one start for each element")
            }
            Self::Discrete { .. } | Self::MultiDiscrete { .. }
                if !self.digits().iter().flatten().all(|digit| exact(digit.size, digit.start)) =>
            {
                refuse!("the space {self} must have at least one value, and none beyond ±{EXACT}")
            }
            Self::Box { element: Element::Int(low, high) | Element::Byte(low, high), .. }
                if !(bounds(low) && bounds(high)) =>
            {
                refuse!("the space {self} needs one bound for each element, or one for all")
            }
            Self::Sequence { member, shape } => {
                let is_nested = |leaf: &Leaf| matches!(leaf.space, Self::Sequence { .. });
                if member.leaves().iter().any(is_nested) {
                    refuse!("a Sequence cannot hold another; pad the inner one to a Box")
                } else if *self != Self::sequence(*member.clone(), shape[0]) {
                    refuse!("the rows of {self} do not fit its members; use `Space::sequence`")
                }
                member.check(depth + 1)
            }
            _ => Ok(()),
        }
    }

    /// Checks that it can be an action space, and counts the actions.
    pub fn actions(&self) -> Result<usize> {
        if !matches!(
            self,
            Self::Discrete { .. } | Self::MultiDiscrete { .. } | Self::MultiBinary { .. }
        ) {
            refuse!(
                "the action space is {self}, but Q-learning needs Discrete, MultiDiscrete or MultiBinary \
                 actions; for continuous actions, offer a few fixed levels (Gymnasium's DiscretizeAction \
                 wrapper) or use an algorithm such as SAC"
            );
        }
        self.check(0)?;
        match self.count() {
            Some(count) if count <= Self::MAX_ACTIONS => Ok(count),
            _ => refuse!(
                "the action space {self} has more than {} combinations; choose its parts over several steps",
                Self::MAX_ACTIONS
            ),
        }
    }
}

/// Whether each action of a multiple space is legal, in the order of [`Space::member`]. The
/// dimensions have these `sizes`, and `allows` is asked about their values, counted end to end.
pub fn legal_combinations(
    sizes: &[usize],
    allows: impl Fn(usize) -> bool,
) -> impl Iterator<Item = bool> {
    let entries: usize = sizes.iter().sum();
    (0..sizes.iter().product()).map(move |mut action: usize| {
        let mut end = entries;
        sizes.iter().rev().all(|size| {
            end -= size;
            let value = action % size;
            action /= size;
            allows(end + value)
        })
    })
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discrete { n, start: 0 } => write!(f, "Discrete({n})"),
            Self::Discrete { n, start } => write!(f, "Discrete({n}, start={start})"),
            Self::MultiDiscrete { sizes, starts, .. } if starts.iter().all(|&start| start == 0) => {
                write!(f, "MultiDiscrete({sizes:?})")
            }
            Self::MultiDiscrete { sizes, starts, .. } => {
                write!(f, "MultiDiscrete({sizes:?}, start={starts:?})")
            }
            Self::MultiBinary { shape } => write!(f, "MultiBinary({shape:?})"),
            Self::Box { shape, element } => {
                let element = match element {
                    Element::Float => "float",
                    Element::Int(..) => "int",
                    Element::Byte(..) => "uint8",
                    Element::Bool => "bool",
                };
                write!(f, "Box({shape:?}, {element})")
            }
            Self::Text => write!(f, "Text"),
            Self::Sequence { member, .. } => write!(f, "Sequence({member})"),
            Self::Tuple(parts) => {
                let parts: Vec<_> = parts.iter().map(Self::to_string).collect();
                write!(f, "Tuple({})", parts.join(", "))
            }
            Self::Dict(parts) => {
                let parts: Vec<_> =
                    parts.iter().map(|(key, part)| format!("{key}: {part}")).collect();
                write!(f, "Dict({})", parts.join(", "))
            }
        }
    }
}
