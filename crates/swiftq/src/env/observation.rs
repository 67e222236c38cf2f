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

impl Obs<'_> {
    /// A hash of its numbers, which is the same in every build.
    pub(crate) fn digest(self) -> u64 {
        let (words, end) = self.bytes.as_chunks::<4>();
        let words = words
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .chain(end.iter().map(|&byte| byte.into()));
        self.values.iter().map(|value| value.to_bits()).chain(words).fold(1, |digest: u64, word| {
            (digest.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }

    /// The last of the frames that it holds, given the values and bytes in one.
    #[inline]
    pub(crate) fn newest(self, (values, bytes): (usize, usize)) -> Self {
        let values = &self.values[self.values.len() - values..];
        Self { values, bytes: &self.bytes[self.bytes.len() - bytes..], ..self }
    }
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
