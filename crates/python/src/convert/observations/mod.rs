//! Observations, one at a time or with leading axes for a batch or a stack of frames.

mod ragged;

use std::ops::Range;

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString, PyTuple};
use swiftq::env::{Element, Leaf};
use swiftq::{Obs, Observation, Space};

use self::ragged::Ragged;
use super::numbers::{Number, Visitor, array, builtin_number, describe, same_shape, visit};
use super::{cures, tables};
use crate::error::{Result, refuse};

/// Where each part of a space's observations goes.
pub(crate) struct Layout {
    root: LayoutNode,
    /// Whether each row's values are followed by what rounding took from them.
    precise: bool,
    values: usize,
    bytes: usize,
}

enum LayoutNode {
    Field(Field),
    Ragged(Field, Ragged),
    Tuple(String, Vec<LayoutNode>),
    Dict(String, Vec<(Py<PyString>, LayoutNode)>),
}

struct Field {
    path: String,
    shape: Vec<usize>,
    range: Range<usize>,
    holds: Holds,
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Floats,
    Integers,
    BytesUpTo(u8),
}

impl Layout {
    pub(crate) fn new(py: Python<'_>, space: &Space, precise: bool) -> Self {
        Self::named(py, space, "obs".into(), precise)
    }

    /// One whose errors call the whole observation `path`.
    fn named(py: Python<'_>, space: &Space, path: String, precise: bool) -> Self {
        let (values, bytes) = space.lengths();
        let root = LayoutNode::new(py, space, path, &mut space.leaves().into_iter());
        Self { root, precise, values: values << usize::from(precise), bytes }
    }

    /// Copies `obs` into `out`, with no mask. Every array must begin with the `leading` axes,
    /// but may have more or fewer axes of length one.
    #[inline]
    pub(crate) fn read(
        &self,
        obs: &Bound<'_, PyAny>,
        leading: &[usize],
        out: &mut Observation,
    ) -> Result<()> {
        out.clear();
        self.append(obs, leading, out)
    }

    /// [`read`](Self::read), after what `out` holds already.
    #[inline]
    pub(crate) fn append(
        &self,
        obs: &Bound<'_, PyAny>,
        leading: &[usize],
        out: &mut Observation,
    ) -> Result<()> {
        let starts = (out.values.len(), out.bytes.len());
        let read = self.root.read(obs, &mut Target { layout: self, leading, starts, out });
        read.map_err(|failure| cures::not_unpacked(obs, failure))
    }

    /// One of several observations that were read together.
    pub(crate) fn row<'a>(&self, rows: &'a Observation, row: usize) -> Obs<'a> {
        Obs {
            values: &rows.values[row * self.values..][..self.values],
            bytes: &rows.bytes[row * self.bytes..][..self.bytes],
            mask: &[],
        }
    }

    /// The count of observations, if `obs` is a batch of them. Each has the `stack` axes.
    #[inline]
    pub(crate) fn batch_size(
        &self,
        obs: &Bound<'_, PyAny>,
        stack: &[usize],
    ) -> Result<Option<usize>> {
        self.root.batch_size(obs, stack).map_err(|failure| cures::not_unpacked(obs, failure))
    }

    /// The observations in `obs`, if it is a list or a table of whole Dict or Tuple observations.
    #[inline]
    pub(crate) fn as_list<'py>(
        &self,
        obs: &Bound<'py, PyAny>,
    ) -> Result<Option<Bound<'py, PyList>>> {
        match (&self.root, obs.cast::<PyList>()) {
            (LayoutNode::Field(_) | LayoutNode::Ragged(..), _) => Ok(None),
            (LayoutNode::Dict(..), Ok(list)) => Ok(Some(list.clone())),
            (LayoutNode::Tuple(..), Ok(list)) => {
                let of_tuples =
                    list.get_item(0).is_ok_and(|first| first.is_instance_of::<PyTuple>());
                Ok(of_tuples.then(|| list.clone()))
            }
            (root, Err(_)) => tables::rows(obs, matches!(root, LayoutNode::Dict(..))),
        }
    }

    /// The shape of the space's one array and whether it holds bytes, if any float or any byte may
    /// stand in it. Such an array needs no conversion.
    pub(crate) fn plain_array(&self) -> Option<(&[usize], bool)> {
        match &self.root {
            LayoutNode::Field(Field { shape, holds: Holds::Floats, .. }) => Some((shape, false)),
            LayoutNode::Field(Field { shape, holds: Holds::BytesUpTo(255), .. }) => {
                Some((shape, true))
            }
            _ => None,
        }
    }
}

struct Target<'a> {
    layout: &'a Layout,
    leading: &'a [usize],
    /// Where the first row's values and bytes begin.
    starts: (usize, usize),
    out: &'a mut Observation,
}

impl LayoutNode {
    fn new<'a>(
        py: Python<'_>,
        space: &Space,
        path: String,
        leaves: &mut impl Iterator<Item = Leaf<'a>>,
    ) -> Self {
        let mut child = |key: &str, part| Self::new(py, part, format!("{path}.{key}"), leaves);
        let holds = match space {
            Space::Tuple(parts) => {
                let parts = parts.iter().enumerate().map(|(i, part)| child(&i.to_string(), part));
                return Self::Tuple(path.clone(), parts.collect());
            }
            Space::Dict(parts) => {
                let key = |key: &str| PyString::intern(py, key).unbind();
                let parts = parts.iter().map(|(name, part)| (key(name), child(name, part)));
                return Self::Dict(path.clone(), parts.collect());
            }
            Space::Box { element: Element::Float, .. } | Space::Sequence { .. } => Holds::Floats,
            Space::Box { element: Element::Byte(..), .. } => Holds::BytesUpTo(255),
            Space::Box { element: Element::Bool, .. } | Space::Text => Holds::BytesUpTo(1),
            _ => Holds::Integers,
        };
        let range = leaves.next().map(|leaf| leaf.range).unwrap_or_default();
        let field = Field { path, shape: space.shape().to_vec(), range, holds };
        match Ragged::of(py, space, &field.path) {
            Some(ragged) => Self::Ragged(field, ragged),
            None => Self::Field(field),
        }
    }

    fn read(&self, value: &Bound<'_, PyAny>, target: &mut Target<'_>) -> Result<()> {
        match self {
            Self::Field(field) => field.read(value, target),
            Self::Ragged(field, ragged) => {
                let mut numbers = Vec::new();
                ragged.read(value, &field.path, target.leading, &mut numbers)?;
                (field, target).visit(&numbers)
            }
            Self::Tuple(path, parts) => {
                let value = &tables::row(value, false)?;
                if !is_sequence(value) || value.len().ok() != Some(parts.len()) {
                    let (value, length) = (describe(value), parts.len());
                    refuse!("{value} as `{path}`, which must be a tuple of {length}");
                }
                (0..).zip(parts).try_for_each(|(i, part)| part.read(&value.get_item(i)?, target))
            }
            Self::Dict(path, parts) => {
                let value = &tables::row(value, true)?;
                let wrong = |what: String| {
                    let keys: Vec<_> = parts.iter().map(|(key, _)| key.to_string()).collect();
                    refuse!("{what} as `{path}`, which must be a dict with the keys {keys:?}")
                };
                let Ok(mapping) = value.cast::<PyMapping>() else { return wrong(describe(value)) };
                for (key, part) in parts {
                    match item(mapping, key.bind(value.py()))? {
                        Some(item) if mapping.len()? == parts.len() => part.read(&item, target)?,
                        _ => return wrong(format!("a dict with the keys {}", mapping.keys()?)),
                    }
                }
                Ok(())
            }
        }
    }

    fn batch_size(&self, value: &Bound<'_, PyAny>, stack: &[usize]) -> Result<Option<usize>> {
        let size = |part: &Self, item: Option<Bound<'_, PyAny>>| {
            item.map_or(Ok(None), |item| part.batch_size(&item, stack))
        };
        match self {
            Self::Field(field) => field.batch_size(value, stack),
            Self::Ragged(_, ragged) => Ok(ragged.batch_size(value, stack)),
            Self::Tuple(_, _) if !is_sequence(value) => Ok(None),
            Self::Tuple(path, parts) => {
                let sizes = (0..).zip(parts).map(|(i, part)| size(part, value.get_item(i).ok()));
                let size = common_size(sizes)?;
                if size.is_some() && !value.is_instance_of::<PyTuple>() {
                    refuse!(
                        "{} as `{path}`, whose rows could be observations or their parts; a batch \
                         is a tuple with one array for each part, or a list of tuples",
                        describe(value)
                    );
                }
                Ok(size)
            }
            Self::Dict(_, parts) => {
                let Ok(mapping) = value.cast::<PyMapping>() else { return Ok(None) };
                let py = value.py();
                common_size(
                    parts.iter().map(|(key, part)| size(part, item(mapping, key.bind(py))?)),
                )
            }
        }
    }
}

/// The size of a batch, from those of its parts. The first decides, but one row is a batch only if
/// every part has that axis. Otherwise it is a spare axis in one observation.
fn common_size(mut sizes: impl Iterator<Item = Result<Option<usize>>>) -> Result<Option<usize>> {
    match sizes.next().transpose()?.flatten() {
        Some(1) => sizes.try_fold(Some(1), |all, size| Ok(size?.and(all))),
        first => Ok(first),
    }
}

pub(super) fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyList>()
        || value.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() > 0)
}

fn item<'py>(
    mapping: &Bound<'py, PyMapping>,
    key: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    match mapping.cast_exact::<PyDict>() {
        Ok(dict) => dict.get_item(key),
        Err(_) => mapping.contains(key)?.then(|| mapping.get_item(key)).transpose(),
    }
}

impl Field {
    /// A batch has more axes than one observation, and its rows are along the first.
    #[inline]
    fn batch_size(&self, value: &Bound<'_, PyAny>, stack: &[usize]) -> Result<Option<usize>> {
        // A number or a flat list is known without converting it.
        let axes = stack.len() + self.shape.len();
        let first =
            value.cast_exact::<PyList>().ok().filter(|_| axes > 0).map(|list| list.get_item(0));
        if builtin_number(first.and_then(|first| first.ok()).as_ref().unwrap_or(value)).is_some() {
            return Ok(None);
        }
        let Some(array) = array(value, &self.path)? else { return Ok(None) };
        let (shape, one) = (array.shape(), stack.iter().chain(&self.shape));
        // A column of one observation's numbers, such as [4, 1] for [4], is no batch of four.
        let is_batch =
            shape.len() > axes && (same_shape(&shape[1..], one.clone()) || !same_shape(shape, one));
        Ok(is_batch.then(|| shape[0]))
    }

    #[inline]
    fn read(&self, value: &Bound<'_, PyAny>, target: &mut Target<'_>) -> Result<()> {
        let (path, leading) = (&self.path, target.leading);
        if leading.is_empty()
            && self.range.len() == 1
            && let Some(number) = builtin_number(value)
        {
            return (self, target).visit(&[number]);
        }
        let cure = || cures::space_for(value, leading, self.holds == Holds::Integers);
        let Some(array) = array(value, path)? else {
            refuse!("{} as `{path}`, which must be numbers{}", describe(value), cure());
        };
        if !same_shape(array.shape(), leading.iter().chain(&self.shape)) {
            let (given, wanted) = (array.shape(), [leading, &self.shape].concat());
            refuse!("`{path}` with the shape {given:?}, which must be {wanted:?}{}", cure());
        }
        visit(&array, (self, target))
    }

    /// Refuses a number that conversion would change by more than rounding.
    #[inline]
    fn check<T: Number>(&self, numbers: &[T], in_rows: bool) -> Result<()> {
        let range = match self.holds {
            Holds::Floats => return Ok(()),
            Holds::Integers if T::WHOLE => return Ok(()),
            Holds::BytesUpTo(top) if T::TOP.is_some_and(|most| most <= top) => return Ok(()),
            Holds::Integers => f64::MIN..=f64::MAX,
            Holds::BytesUpTo(top) => 0.0..=f64::from(top),
        };
        let fits = |number: f64| number.fract() == 0.0 && range.contains(&number);
        let Some(at) = numbers.iter().position(|number| !fits(number.get())) else { return Ok(()) };
        let (path, length, number) = (&self.path, self.range.len(), numbers[at].get());
        let index = if length > 1 { format!("[{}]", at % length) } else { String::new() };
        let row = if in_rows { format!(" in row {}", at / length) } else { String::new() };
        let limits = match self.holds {
            Holds::BytesUpTo(top) => format!(" from 0 to {top}"),
            _ => String::new(),
        };
        let is_fraction = number.is_finite() && number.fract() != 0.0;
        let cure = if is_fraction { " (for fractions, declare a `Box` of floats)" } else { "" };
        refuse!("`{path}{index}` = {number}{row}, which must be a whole number{limits}{cure}")
    }
}

impl Visitor for (&Field, &mut Target<'_>) {
    #[inline]
    fn visit<T: Number>(self, numbers: &[T]) -> Result<()> {
        let (field, Target { layout, leading, starts, out }) = self;
        field.check(numbers, !leading.is_empty())?;
        let range = &field.range;
        if let Holds::BytesUpTo(_) = field.holds {
            scatter(numbers, T::byte, &mut out.bytes, starts.1, layout.bytes, range);
        } else {
            let float = |number: T| number.get() as f32;
            scatter(numbers, float, &mut out.values, starts.0, layout.values, range);
            if layout.precise {
                let remainder = |number: T| (number.get() - f64::from(float(number))) as f32;
                let range = range.start + layout.values / 2..range.end + layout.values / 2;
                scatter(numbers, remainder, &mut out.values, starts.0, layout.values, &range);
            }
        }
        Ok(())
    }
}

/// Writes a field's rows at `range` within rows of `width` that begin at `start`.
#[inline]
fn scatter<T: Copy, U: Copy + Default>(
    numbers: &[T],
    convert: impl Fn(T) -> U,
    out: &mut Vec<U>,
    start: usize,
    width: usize,
    range: &Range<usize>,
) {
    if range.len() == width {
        return out.extend(numbers.iter().map(|&number| convert(number)));
    }
    out.resize(start + numbers.len() / range.len() * width, U::default());
    for (row, numbers) in out[start..].chunks_mut(width).zip(numbers.chunks(range.len())) {
        row[range.clone()]
            .iter_mut()
            .zip(numbers)
            .for_each(|(out, &number)| *out = convert(number));
    }
}
