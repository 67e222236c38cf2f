//! A scale of outputs that is linear for ordinary values and logarithmic for extreme ones.
//!
//! An output `u` stands for the value `u + sinh(u / 2) / 100`. That is within 8% of `u` up to 10,
//! and 10,000 at 29, so one network can hold a vast penalty beside gains a ten-thousandth its size.

pub(crate) const SOFTNESS: f32 = 2.0;
pub(crate) const STRENGTH: f32 = 0.01;
/// Values up to this are on the nearly straight part of the scale.
pub(super) const LINEAR: f32 = 12.0;
/// Outputs beyond this, where the value is 10^15, grow linearly and so cannot overflow.
pub(crate) const LIMIT: f32 = 80.0;

#[inline]
fn growth(output: f32) -> f32 {
    (output.clamp(-LIMIT, LIMIT) / SOFTNESS).exp()
}

/// The value that an output stands for.
#[inline]
pub(super) fn value(output: f32) -> f32 {
    let growth = growth(output);
    output + STRENGTH / 2.0 * (growth - growth.recip())
}

/// The slope of [`value`]. An error in the value, divided by this, is the error in the output to
/// first order. The divisor does not depend on the target, so errors still balance at the true mean,
/// which they would not if the targets were squashed instead.
#[inline]
pub(super) fn slope(output: f32) -> f32 {
    let growth = growth(output);
    1.0 + STRENGTH / (2.0 * SOFTNESS) * (growth + growth.recip())
}

#[test]
fn the_slope_is_that_of_the_value() {
    assert_eq!((value(0.0), value(-29.0).round()), (0.0, -9943.0));
    for output in [-30.0, -3.0, 0.0, 12.0] {
        let measured = (value(output + 0.01) - value(output - 0.01)) / 0.02;
        assert!((measured / slope(output) - 1.0).abs() < 1e-3);
    }
}
