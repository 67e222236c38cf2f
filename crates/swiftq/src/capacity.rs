//! How much this machine can hold, so that a job too large is refused and not killed.

use std::sync::OnceLock;

use crate::{Error, Result};

/// Jobs smaller than this are not worth asking the system about.
const SURELY_FITS: f64 = 64e6;

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes of memory that this process may use, a container's limit included.
pub(crate) fn memory() -> f64 {
    static BYTES: OnceLock<u64> = OnceLock::new();
    *BYTES.get_or_init(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let total =
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        if total == 0 { u64::MAX } else { total }
    }) as f64
}

/// Whether `bytes` more can be had. Reserving them, untouched, also finds a limit on address space.
pub(crate) fn fits(bytes: f64) -> bool {
    let reserve =
        || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_ok();
    bytes <= SURELY_FITS || (bytes <= 0.9 * memory() && reserve())
}

/// Refuses `what` if it needs more bytes than can be had.
pub(crate) fn require(bytes: f64, what: &str, cure: &str) -> Result<()> {
    if fits(bytes) {
        return Ok(());
    }
    let (needed, total) = (bytes / 1e9, memory() / 1e9);
    Err(Error::Input(format!(
        "{what} needs {needed:.1} GB, more than this process can have (the machine has {total:.1} GB); {cure}"
    )))
}
