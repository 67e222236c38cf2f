//! An observation, owned and borrowed.

use serde::{Deserialize, Serialize};

/// What the agent sees, laid out as its [`Space`](super::Space) says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Every number that is not held as a byte. A discrete one is its own value.
    pub values: Vec<f32>,
    /// Every Box of bytes or booleans.
    pub bytes: Vec<u8>,
    /// Which actions are legal, or empty if the environment has no masks.
    pub mask: Vec<bool>,
}

impl Observation {
    /// Empties it, keeping its buffers.
    pub fn clear(&mut self) {
        self.values.clear();
        self.bytes.clear();
        self.mask.clear();
    }

    /// Adds `other` to the end of each field.
    pub fn append(&mut self, other: Obs<'_>) {
        self.values.extend_from_slice(other.values);
        self.bytes.extend_from_slice(other.bytes);
        self.mask.extend_from_slice(other.mask);
    }

    /// Borrows it.
    pub fn view(&self) -> Obs<'_> {
        Obs { values: &self.values, bytes: &self.bytes, mask: &self.mask }
    }
}

/// A borrowed [`Observation`]. Slices and arrays of floats convert into one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Obs<'a> {
    /// See [`Observation::values`].
    pub values: &'a [f32],
    /// See [`Observation::bytes`].
    pub bytes: &'a [u8],
    /// See [`Observation::mask`].
    pub mask: &'a [bool],
}

impl<'a> From<&'a Observation> for Obs<'a> {
    fn from(observation: &'a Observation) -> Self {
        observation.view()
    }
}

impl<'a, T: AsRef<[f32]> + ?Sized> From<&'a T> for Obs<'a> {
    fn from(values: &'a T) -> Self {
        Self { values: values.as_ref(), ..Self::default() }
    }
}
