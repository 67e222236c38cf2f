//! Stands for `bf16.rs` on processors other than x86-64, where no value of its type exists.

use fearless_simd::Level;

use super::matrix::{Line, Matrix, MatrixMut};

#[derive(Clone, Copy, Debug)]
pub enum Bf16 {}

impl Bf16 {
    pub fn detect(_: Level) -> Option<Self> {
        None
    }

    pub fn pair_columns<'a>(self, _: Matrix, _: &'a mut Vec<Line>) -> MatrixMut<'a> {
        match self {}
    }

    pub fn has_amx(self) -> bool {
        match self {}
    }

    #[cfg(test)]
    pub fn without_amx(self) -> Self {
        self
    }

    pub fn is_fast(self) -> bool {
        match self {}
    }

    pub fn round_bytes(self, _: &[u8], _: f32, _: &mut Vec<Line>) {
        match self {}
    }

    pub fn regroup(self, _: Matrix, _: &mut MatrixMut) {
        match self {}
    }

    pub fn pair_rows(self, _: Matrix, _: &mut MatrixMut) {
        match self {}
    }
}
