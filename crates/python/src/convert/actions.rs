//! Actions in the environment's own space, and masks over them.

use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt};
use swiftq::Space;
use swiftq::env::{Digit, legal_combinations};

use super::numbers::{Number, Visitor, array, describe, same_shape, visit};
use super::observations::is_sequence;
use crate::error::{Result, refuse};

/// An action space, whose members swiftq counts from 0.
pub(crate) struct Actions {
    space: Space,
    digits: Vec<Digit>,
    count: usize,
}

impl Actions {
    pub(crate) fn new(space: &Space) -> Result<Self> {
        let count = space.actions()?;
        Ok(Self { space: space.clone(), digits: space.digits().unwrap_or_default(), count })
    }

    /// An int, or an array for a multiple space.
    #[inline]
    pub(crate) fn one<'py>(&self, py: Python<'py>, action: usize) -> Result<Bound<'py, PyAny>> {
        match self.space {
            Space::Discrete { start, .. } => Ok(PyInt::new(py, start + action as i64).into_any()),
            _ => self.array(py, &[action], &[]),
        }
    }

    /// The reverse of [`Self::one`].
    pub(crate) fn index(&self, action: &Bound<'_, PyAny>) -> Result<usize> {
        let numbers = array(action, "the action")?.and_then(|array| {
            array
                .call_method0("ravel")
                .ok()?
                .call_method0("tolist")
                .ok()?
                .extract::<Vec<i64>>()
                .ok()
        });
        let append = |index: usize, (digit, number): (&Digit, i64)| {
            let offset = usize::try_from(number.checked_sub(digit.start)?).ok()?;
            (offset < digit.size).then(|| index * digit.size + offset)
        };
        let numbers = numbers.filter(|numbers| numbers.len() == self.digits.len());
        match numbers.and_then(|numbers| self.digits.iter().zip(numbers).try_fold(0, append)) {
            Some(index) => Ok(index),
            None => refuse!("the action {} is not in {}", describe(action), self.space),
        }
    }

    /// An array with a row for each action.
    pub(crate) fn many<'py>(
        &self,
        py: Python<'py>,
        actions: &[usize],
    ) -> Result<Bound<'py, PyAny>> {
        self.array(py, actions, &[actions.len()])
    }

    fn array<'py>(
        &self,
        py: Python<'py>,
        actions: &[usize],
        leading: &[usize],
    ) -> Result<Bound<'py, PyAny>> {
        let numbers: Vec<i64> = match self.space {
            Space::Discrete { start, .. } => actions.iter().map(|&a| start + a as i64).collect(),
            _ => actions.iter().flat_map(|&action| self.space.member(action)).collect(),
        };
        let shape = [leading, self.space.shape()].concat();
        Ok(if matches!(self.space, Space::MultiBinary { .. }) {
            let bits: Vec<_> = numbers.into_iter().map(|bit| bit as i8).collect();
            PyArray1::from_slice(py, &bits).reshape(shape)?.into_any()
        } else {
            PyArray1::from_slice(py, &numbers).reshape(shape)?.into_any()
        })
    }

    /// The mask in a single environment's `info`, if it has one.
    #[inline]
    pub(crate) fn mask_in<'py>(info: &Bound<'py, PyAny>) -> Result<Option<Bound<'py, PyAny>>> {
        let Ok(info) = info.cast::<PyDict>() else {
            refuse!("{} as `info`, which must be a dict", describe(info));
        };
        Ok(info.get_item(intern!(info.py(), "action_mask"))?.filter(|mask| !mask.is_none()))
    }

    /// Adds an entry for each action to `out`. A multiple space also takes a mask for each of its
    /// dimensions, in a tuple or end to end.
    pub(crate) fn read_mask(&self, mask: &Bound<'_, PyAny>, out: &mut Vec<bool>) -> Result<()> {
        let apart: usize = self.digits.iter().map(|digit| digit.size).sum();
        let is_nested = !matches!(self.space, Space::Discrete { .. })
            && !mask.is_instance_of::<PyUntypedArray>()
            && is_sequence(mask)
            && mask.get_item(0).is_ok_and(|first| is_sequence(&first))
            && !self.is_one_row(mask);
        let mut allowed = Vec::new();
        if is_nested {
            let mut lengths = Vec::new();
            read_parts(mask, Space::MAX_DEPTH, &mut lengths, &mut allowed)?;
            if !lengths.iter().eq(self.digits.iter().map(|digit| &digit.size)) {
                refuse!("action masks of {lengths:?} entries, for actions in {}", self.space);
            }
            self.combine(&allowed, out);
            return Ok(());
        }
        let flags = flat_flags(mask)?;
        match (flags.len() == self.count, flags.len() == apart && self.digits.len() > 1) {
            (true, false) => return visit(&flags, out),
            (false, true) => visit(&flags, &mut allowed)?,
            (true, true) => refuse!(
                "an action mask of {apart} entries, which in {} could be the combinations or each \
                 dimension's values; give a tuple with one mask for each dimension",
                self.space
            ),
            _ if self.digits.len() > 1 => refuse!(
                "an action mask of {} entries, where {} needs {} (one for each combination) or \
                 {apart} (each dimension's values, end to end)",
                flags.len(),
                self.space,
                self.count
            ),
            _ => refuse!("an action mask of {} entries, for {} actions", flags.len(), self.count),
        }
        self.combine(&allowed, out);
        Ok(())
    }

    /// Whether `mask` is a flat one inside a list of one, and so not a mask for each dimension.
    fn is_one_row(&self, mask: &Bound<'_, PyAny>) -> bool {
        self.digits.len() > 1 && mask.len().is_ok_and(|len| len == 1) && flat_flags(mask).is_ok()
    }

    /// [`read_mask`](Self::read_mask) for a sequence with one mask for each of `rows`.
    pub(crate) fn read_masks(
        &self,
        masks: &Bound<'_, PyAny>,
        rows: usize,
        out: &mut Vec<bool>,
    ) -> Result<()> {
        if self.digits.len() == 1
            && let Some(all) =
                array(masks, "mask")?.filter(|all| same_shape(all.shape(), &[rows, self.count]))
        {
            return visit(&all, out);
        }
        if !is_sequence(masks) || masks.len()? != rows {
            if rows == 1 {
                return self.read_mask(masks, out);
            }
            refuse!("{} as the masks of {rows} observations; give one for each", describe(masks));
        }
        (0..rows).try_for_each(|row| self.read_mask(&masks.get_item(row)?, out))
    }

    /// A combination is legal where each dimension's value is.
    fn combine(&self, allowed: &[bool], out: &mut Vec<bool>) {
        let sizes: Vec<_> = self.digits.iter().map(|digit| digit.size).collect();
        out.extend(legal_combinations(&sizes, |value| allowed[value]));
    }
}

fn flat_flags<'py>(mask: &Bound<'py, PyAny>) -> Result<Bound<'py, PyUntypedArray>> {
    match array(mask, "action_mask")? {
        Some(flags) if same_shape(flags.shape(), &[flags.len()]) => Ok(flags),
        _ if mask.is_instance_of::<PyDict>() => refuse!(
            "a dict as an action mask (if that is `info`, give its `\"action_mask\"` or nothing)"
        ),
        _ => refuse!("{} as an action mask, which must be one row of 0 and 1", describe(mask)),
    }
}

/// Reads the innermost rows of nested tuples in order, as Gymnasium's `sample` takes them.
fn read_parts(
    mask: &Bound<'_, PyAny>,
    depth: usize,
    lengths: &mut Vec<usize>,
    allowed: &mut Vec<bool>,
) -> Result<()> {
    if depth > 0 && is_sequence(mask) && mask.get_item(0).is_ok_and(|first| is_sequence(&first)) {
        let mut parts = mask.try_iter()?;
        return parts.try_for_each(|part| read_parts(&part?, depth - 1, lengths, allowed));
    }
    let flags = flat_flags(mask)?;
    lengths.push(flags.len());
    visit(&flags, allowed)
}

impl Visitor for &mut Vec<bool> {
    fn visit<T: Number>(self, numbers: &[T]) -> Result<()> {
        let mut numbers = numbers.iter().map(|number| number.get());
        self.extend(numbers.clone().map(|number| number == 1.0));
        if let Some(number) = numbers.find(|&number| number != 0.0 && number != 1.0) {
            refuse!("an action mask that holds {number}, where 1 is legal and 0 is not");
        }
        Ok(())
    }
}
