//! The one step in which a product's precisions differ.

use fearless_simd::{f32x16, prelude::*};

pub trait Arithmetic: Copy {
    type S: Simd;

    fn simd(self) -> Self::S;

    /// `sum + left * right` in each lane.
    fn mul_add(
        self,
        left: f32x16<Self::S>,
        right: f32x16<Self::S>,
        sum: f32x16<Self::S>,
    ) -> f32x16<Self::S>;

    /// Runs `body` as a function of its own that may use these instructions, so that its loops do
    /// not compete for registers with the caller's.
    fn apart<T>(self, body: impl FnOnce() -> T) -> T;
}

/// Plain `f32`.
#[derive(Clone, Copy)]
pub struct Exact<S>(pub S);

impl<S: Simd> Arithmetic for Exact<S> {
    type S = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn mul_add(self, left: f32x16<S>, right: f32x16<S>, sum: f32x16<S>) -> f32x16<S> {
        left.mul_add(right, sum)
    }

    #[inline(never)]
    fn apart<T>(self, body: impl FnOnce() -> T) -> T {
        self.0.vectorize(body)
    }
}
