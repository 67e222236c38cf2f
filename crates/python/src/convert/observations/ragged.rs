//! Text and Sequences, whose lengths vary, as the fixed arrays that an observation holds.

use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString};
use swiftq::env::text_flags;
use swiftq::{Observation, Space};

use super::{Layout, is_sequence};
use crate::convert::describe;
use crate::error::{Result, refuse};

pub(super) enum Ragged {
    Text,
    /// The layout of a member, and the shape of the array.
    Sequence(Box<Layout>, [usize; 2]),
}

impl Ragged {
    pub(super) fn of(py: Python<'_>, space: &Space, path: &str) -> Option<Self> {
        match space {
            Space::Text => Some(Self::Text),
            Space::Sequence { member, shape } => Some(Self::Sequence(
                Layout::named(py, member, format!("{path}[i]"), false).into(),
                *shape,
            )),
            _ => None,
        }
    }

    /// The count of rows, if `value` is a batch of texts. Sequences come one at a time.
    pub(super) fn batch_size(&self, value: &Bound<'_, PyAny>, stack: &[usize]) -> Option<usize> {
        let first = stack.iter().try_fold(value.clone(), |inner, _| {
            is_sequence(&inner).then(|| inner.get_item(0).ok())?
        })?;
        (matches!(self, Self::Text) && is_sequence(&first)).then(|| value.len().ok())?
    }

    /// Adds the numbers of `value`, which is nested in lists of the `leading` lengths, to `out`.
    pub(super) fn read(
        &self,
        value: &Bound<'_, PyAny>,
        path: &str,
        leading: &[usize],
        out: &mut Vec<f32>,
    ) -> Result<()> {
        if let [length, inner @ ..] = leading {
            if !is_sequence(value) || value.len()? != *length {
                refuse!("{} as `{path}`, which must be a list of {length}", describe(value));
            }
            return value.try_iter()?.try_for_each(|item| self.read(&item?, path, inner, out));
        }
        match (self, value.cast::<PyString>()) {
            (Self::Text, Ok(text)) => {
                out.extend(text_flags(&text.to_string_lossy()).map(f32::from))
            }
            (Self::Text, _) => refuse!("{} as `{path}`, which must be a string", describe(value)),
            (Self::Sequence(member, shape), _) => read_members(member, *shape, value, path, out)?,
        }
        Ok(())
    }
}

fn read_members(
    member: &Layout,
    [limit, width]: [usize; 2],
    value: &Bound<'_, PyAny>,
    path: &str,
    out: &mut Vec<f32>,
) -> Result<()> {
    // A stacked Sequence of Dicts is a dict of arrays.
    let is_stacked = value.cast::<PyMapping>().is_ok();
    let count = if is_stacked {
        member.batch_size(value, &[])?
    } else {
        is_sequence(value).then(|| value.len()).transpose()?
    };
    let Some(count) = count else {
        refuse!("{} as `{path}`, which must be a tuple of members", describe(value))
    };
    if count > limit {
        refuse!(
            "{count} members as `{path}`, where a Sequence can have {limit} (for more, pad them to a Box with a row for each)"
        );
    }
    let (mut members, end) = (Observation::default(), out.len() + limit * width);
    if is_stacked && count > 0 {
        member.append(value, &[count], &mut members)?;
    } else if !is_stacked {
        value
            .try_iter()?
            .take(count)
            .try_for_each(|item| member.append(&item?, &[], &mut members))?;
    }
    for row in (0..count).map(|index| member.row(&members, index)) {
        out.push(1.0);
        out.extend(row.values.iter().copied().chain(row.bytes.iter().map(|&byte| byte.into())));
    }
    out.resize(end, 0.0);
    Ok(())
}
