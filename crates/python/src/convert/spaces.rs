//! Gymnasium's spaces as the library's.

use numpy::PyArrayDescr;
use numpy::prelude::*;
use pyo3::prelude::*;
use swiftq::Space;
use swiftq::env::{Element, EnvSpec};

use super::describe;
use crate::error::{Result, refuse};

/// The most numbers in an observation whose remainders are kept, which doubles the size of replay.
const MOST_PRECISE: usize = 4096;

/// The most members of a Sequence.
const MOST_MEMBERS: usize = 64;

/// An unnamed environment with these spaces.
pub(crate) fn spec(observations: &Bound<'_, PyAny>, actions: &Bound<'_, PyAny>) -> Result<EnvSpec> {
    let (kinds, mut seen) = (actions.py().import("gymnasium.spaces")?, Seen::default());
    let spec = EnvSpec::new(
        convert(observations, &kinds, None, 0, &mut seen)?,
        convert(actions, &kinds, None, 0, &mut Seen::default())?,
    );
    let precise = seen.has_many_digits && spec.observation_space.lengths().0 <= MOST_PRECISE;
    Ok(EnvSpec { precise, ..spec })
}

#[derive(Default)]
struct Seen {
    /// The numbers so far, so that a vast space is refused before it is read.
    total: usize,
    /// Whether a Box can hold numbers that an `f32` would round.
    has_many_digits: bool,
}

/// `key` is the nearest name that it has in a Dict.
fn convert(
    space: &Bound<'_, PyAny>,
    kinds: &Bound<'_, PyAny>,
    key: Option<&str>,
    depth: usize,
    seen: &mut Seen,
) -> Result<Space> {
    let is = |kind: &str| space.is_instance(&kinds.getattr(kind)?);
    if is("Tuple")? || is("Dict")? {
        if depth == Space::MAX_DEPTH {
            refuse!("the space is nested more than {} deep; flatten it", Space::MAX_DEPTH);
        }
        let mut child =
            |part: Bound<'_, PyAny>, key: Option<&str>| convert(&part, kinds, key, depth + 1, seen);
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
    // MiniGrid's missions are a space of its own, whose type is `str`.
    let dtype = space.getattr_opt("dtype")?;
    if dtype
        .is_some_and(|dtype| dtype.cast::<PyArrayDescr>().is_ok_and(|dtype| dtype.kind() == b'U'))
    {
        return Ok(Space::Text);
    }
    if is("Sequence")? && depth < Space::MAX_DEPTH {
        let member = convert(&space.getattr("feature_space")?, kinds, key, depth + 1, seen)?;
        if matches!(member, Space::Tuple(_)) && space.getattr("stack")?.is_truthy()? {
            refuse!("a stacked Sequence of Tuples could be read two ways; set `stack=False`");
        }
        return Ok(Space::sequence(member, MOST_MEMBERS));
    }
    if !(is("Box")? || is("Discrete")? || is("MultiDiscrete")? || is("MultiBinary")?) {
        let way_round = if is("Graph")? {
            "; give a graph's nodes as a Sequence, each with what its edges say of it"
        } else if is("OneOf")? {
            "; give the choice as a Discrete in a Dict, beside every option with zeros for the unused"
        } else {
            ""
        };
        let cure =
            key.map(|key| format!(", or drop `{key}` with `gymnasium.wrappers.FilterObservation`"));
        refuse!(
            "{} is not a space that swiftq reads; use Gymnasium's Box, Discrete, MultiDiscrete, \
             MultiBinary, Text or Sequence, alone or in a Tuple or a Dict{}{way_round}",
            describe(space),
            cure.unwrap_or_default()
        );
    }
    let shape: Vec<usize> = space.getattr("shape")?.extract()?;
    let elements = shape.iter().fold(1usize, |count, &side| count.saturating_mul(side));
    seen.total = seen.total.saturating_add(elements);
    if elements == 0 || seen.total > Space::MAX_ELEMENTS {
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
        let is_wide = |bound: &i64| bound.unsigned_abs() > 1 << f32::MANTISSA_DIGITS;
        seen.has_many_digits |= match &element {
            Element::Int(low, high) => low.iter().chain(high).any(is_wide),
            _ => dtype.itemsize() > 4,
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
