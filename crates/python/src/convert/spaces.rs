//! Gymnasium's spaces as the library's.

use numpy::PyArrayDescr;
use numpy::prelude::*;
use pyo3::prelude::*;
use swiftq::Space;
use swiftq::env::Element;

use super::describe;
use crate::error::{Result, refuse};

pub(crate) fn space(space: &Bound<'_, PyAny>) -> Result<Space> {
    convert(space, space.py().import("gymnasium.spaces")?.as_any(), None, 0, &mut 0)
}

/// `key` is the nearest name that it has in a Dict. `total` counts the numbers so far, so that a vast
/// space is refused before it is read.
fn convert(
    space: &Bound<'_, PyAny>,
    kinds: &Bound<'_, PyAny>,
    key: Option<&str>,
    depth: usize,
    total: &mut usize,
) -> Result<Space> {
    let is = |kind: &str| space.is_instance(&kinds.getattr(kind)?);
    if is("Tuple")? || is("Dict")? {
        if depth == Space::MAX_DEPTH {
            refuse!("the space is nested more than {} deep; flatten it", Space::MAX_DEPTH);
        }
        let mut child = |part: Bound<'_, PyAny>, key: Option<&str>| {
            convert(&part, kinds, key, depth + 1, total)
        };
        let members = space.getattr("spaces")?.try_iter()?;
        if is("Tuple")? {
            return Ok(Space::Tuple(members.map(|part| child(part?, key)).collect::<Result<_>>()?));
        }
        let entry = |key: PyResult<Bound<'_, PyAny>>| {
            let key = key?;
            let Ok(name) = key.extract::<String>() else {
                refuse!("a Dict space has the key {}; name its parts with strings", describe(&key))
            };
            let part = child(space.get_item(key)?, Some(&name))?;
            Ok((name, part))
        };
        return Ok(Space::Dict(members.map(entry).collect::<Result<_>>()?));
    }
    if !(is("Box")? || is("Discrete")? || is("MultiDiscrete")? || is("MultiBinary")?) {
        let cure =
            key.map(|key| format!(", or drop `{key}` with `gymnasium.wrappers.FilterObservation`"));
        refuse!(
            "{} is not a space that swiftq reads; use Gymnasium's Box, Discrete, MultiDiscrete or \
             MultiBinary, alone or in a Tuple or a Dict{}",
            describe(space),
            cure.unwrap_or_default()
        );
    }
    let shape: Vec<usize> = space.getattr("shape")?.extract()?;
    let elements = shape.iter().fold(1usize, |count, &side| count.saturating_mul(side));
    *total = total.saturating_add(elements);
    if elements == 0 || *total > Space::MAX_ELEMENTS {
        refuse!(
            "a space must hold from 1 to {} numbers, in each part and in all",
            Space::MAX_ELEMENTS
        );
    }
    let flat = |name: &str| space.getattr(name)?.call_method0("ravel")?.call_method0("tolist");
    Ok(if is("Discrete")? {
        let (n, start) = (space.getattr("n")?.extract()?, space.getattr("start")?.extract()?);
        Space::Discrete { n, start }
    } else if is("MultiDiscrete")? {
        Space::MultiDiscrete {
            shape,
            sizes: flat("nvec")?.extract()?,
            starts: flat("start")?.extract()?,
        }
    } else if is("MultiBinary")? {
        Space::MultiBinary { shape }
    } else {
        let dtype = space.getattr("dtype")?.cast_into::<PyArrayDescr>()?;
        let element = match (dtype.kind(), dtype.itemsize()) {
            (b'f', _) => Element::Float,
            (b'b', _) => Element::Bool,
            (b'u', 1) => Element::Byte(bounds(flat("low")?)?, bounds(flat("high")?)?),
            _ => Element::Int(bounds(flat("low")?)?, bounds(flat("high")?)?),
        };
        Space::Box { shape, element }
    })
}

/// One bound for each element, or one for all where they agree.
fn bounds(list: Bound<'_, PyAny>) -> Result<Vec<i64>> {
    // Only an unsigned bound can be too large.
    let bound = |bound: PyResult<Bound<'_, PyAny>>| Ok(bound?.extract().unwrap_or(i64::MAX));
    let bounds: Vec<i64> = list.try_iter()?.map(bound).collect::<Result<_>>()?;
    Ok(if bounds.iter().all(|&bound| bound == bounds[0]) { vec![bounds[0]] } else { bounds })
}
