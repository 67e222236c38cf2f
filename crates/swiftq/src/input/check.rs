//! Refuses an observation that is not in its space, saying which field is wrong.

use super::{EncodedLeaf, Encoder, Role};
use crate::env::{Obs, Observation};

impl Encoder {
    /// Checks `frames` raw frames, laid end to end.
    #[inline]
    pub(crate) fn check(&self, obs: Obs<'_>, frames: usize) -> Result<(), String> {
        let (values, bytes) = (frames * self.frame.0, frames * self.frame.1);
        if (obs.values.len(), obs.bytes.len()) != (values, bytes) {
            let given = (obs.values.len(), obs.bytes.len());
            return Err(format!(
                "an observation of {} values and {} bytes, where its space has {values} and {bytes}",
                given.0, given.1
            ));
        }
        for frame in 0..frames {
            for part in &self.parts {
                if part.in_bytes {
                    part.check(&obs.bytes[frame * self.frame.1..][part.source.clone()])?;
                } else {
                    part.check(&obs.values[frame * self.frame.0..][part.source.clone()])?;
                }
            }
        }
        Ok(())
    }

    /// Checks one frame, and gives it remainders of zero if it lacks them.
    #[inline]
    pub(crate) fn complete(&self, obs: &mut Observation) -> Result<(), String> {
        if self.precise && 2 * obs.values.len() == self.frame.0 {
            obs.values.resize(self.frame.0, 0.0);
        }
        self.check(obs.view(), 1)
    }

    /// [Completes](Self::complete) a frame on which an action will be chosen, and gives it the mask that it holds.
    #[inline]
    pub(crate) fn admit(&self, obs: &mut Observation) -> Result<(), String> {
        self.complete(obs)?;
        let Observation { values, bytes, mask } = obs;
        self.mask_key
            .as_ref()
            .map_or(Ok(()), |key| key.apply(Obs { values, bytes, mask: &[] }, mask))
    }
}

impl EncodedLeaf {
    #[inline]
    fn check<T: Copy + Into<f32>>(&self, numbers: &[T]) -> Result<(), String> {
        let numbers = numbers.iter().map(|&number| number.into());
        let within = |number: f32, low: i64, high: i64| {
            number == number as i64 as f32 && (low..=high).contains(&(number as i64))
        };
        match &self.role {
            Role::Digits(digits) | Role::Labels { digits, .. } => {
                for (index, (number, digit)) in numbers.zip(digits).enumerate() {
                    let (low, high) = (digit.start, digit.start + digit.size as i64 - 1);
                    if !within(number, low, high) {
                        return Err(self.fault(
                            index,
                            number,
                            &format!("a whole number from {low} to {high}"),
                        ));
                    }
                }
                Ok(())
            }
            Role::Flags => {
                self.require(numbers, |number| (number == 0.0) | (number == 1.0), "0 or 1")
            }
            _ if self.in_bytes => Ok(()),
            _ => self.require(numbers, f32::is_finite, "finite"),
        }
    }

    #[inline]
    fn require(
        &self,
        numbers: impl Iterator<Item = f32> + Clone,
        test: impl Fn(f32) -> bool,
        expected: &str,
    ) -> Result<(), String> {
        // With no early exit, the usual case is vectorised.
        if numbers.clone().fold(true, |passed, number| passed & test(number)) {
            return Ok(());
        }
        let (index, number) =
            numbers.enumerate().find(|&(_, number)| !test(number)).unwrap_or_default();
        Err(self.fault(index, number, expected))
    }

    #[cold]
    fn fault(&self, index: usize, number: f32, expected: &str) -> String {
        let index = if self.source.len() > 1 { format!("[{index}]") } else { String::new() };
        format!("an observation with `{}{index}` = {number}, which must be {expected}", self.path)
    }
}

/// Checks the mask of a state that needs an action. It may be absent only if not `required`.
#[inline]
pub(crate) fn check_mask(mask: &[bool], actions: usize, required: bool) -> Result<(), String> {
    match mask.len() {
        0 if required => {
            Err("no action mask, though the agent learned with one; give it every time".into())
        }
        0 => Ok(()),
        length if length != actions => {
            Err(format!("an action mask of {length} entries, for {actions} actions"))
        }
        _ if mask.contains(&true) => Ok(()),
        _ => Err("an action mask with no legal action, in a state that has not terminated".into()),
    }
}
