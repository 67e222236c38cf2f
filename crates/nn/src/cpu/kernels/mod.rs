//! The arithmetic, each piece written once over 16-lane vectors and dispatched at run time.

pub mod activation;
pub mod arithmetic;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_bf16.rs")]
pub mod bf16;
pub mod cache;
pub mod dots;
pub mod elementwise;
pub mod gather;
pub mod matrix;
pub mod product;

/// Compiles `body` for every instruction set, and runs it with the one that `level` names.
///
/// Unlike a plain `dispatch!`, this copies what the body captures, which lets it stay in registers.
macro_rules! vectorised {
    ($level:expr, $simd:pat => $body:expr) => {
        fearless_simd::dispatch!($level, $simd => $crate::cpu::kernels::call(#[inline(always)] move || $body))
    };
}
pub(crate) use vectorised;

#[inline(always)]
pub fn call<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Runs `body` with `count` as a constant if it is a usual count of lines, which unrolls its loops.
macro_rules! unrolled {
    ($count:ident => $body:expr) => {
        $crate::cpu::kernels::unrolled!($count in [1, 2, 4, 8] => $body)
    };
    ($count:ident in [$($usual:literal),*] => $body:expr) => {
        match $count {
            $($usual => {
                let $count = $usual;
                $body
            })*
            _ => $body,
        }
    };
}
pub(crate) use unrolled;
