//! The loss on one expected return.

/// The loss and its slope, for `error = Q - target`: `e²/2`, or with `huber` the same within ±1
/// and `|e| - 1/2` beyond. A step down this slope in a table is the textbook Q-learning rule.
#[inline]
pub(super) fn loss(error: f32, huber: bool) -> (f32, f32) {
    let slope = if huber { error.clamp(-1.0, 1.0) } else { error };
    (slope * (error - 0.5 * slope), slope)
}

#[test]
fn huber_is_squared_near_zero_and_linear_beyond() {
    assert_eq!(loss(-3.0, false), (4.5, -3.0));
    assert_eq!(loss(-3.0, true), (2.5, -1.0));
    assert_eq!(loss(0.5, true), (0.125, 0.5));
}
