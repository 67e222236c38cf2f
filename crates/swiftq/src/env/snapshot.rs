//! The saved state of a built-in environment or an MDP.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::EnvError;

pub(super) fn encode(state: &impl Serialize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(state, &mut bytes).ok()?;
    Some(bytes)
}

/// Reads a state, and accepts it only if play can go on from it.
pub(super) fn decode<T: DeserializeOwned>(
    mut bytes: &[u8],
    possible: impl FnOnce(&T) -> bool,
) -> Result<T, EnvError> {
    match ciborium::from_reader(&mut bytes) {
        Ok(state) if bytes.is_empty() && possible(&state) => Ok(state),
        _ => Err("the saved state is damaged, or belongs to another environment".into()),
    }
}

/// Reads a physical state, each of whose numbers has a largest size.
pub(super) fn decode_within<const N: usize>(
    bytes: &[u8],
    limits: [f64; N],
) -> Result<[f64; N], EnvError>
where
    [f64; N]: DeserializeOwned,
{
    decode(bytes, |state: &[f64; N]| state.iter().zip(limits).all(|(x, limit)| x.abs() <= limit))
}
