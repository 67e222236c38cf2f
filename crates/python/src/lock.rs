//! The lock around an agent. Where waiting would never end, it gives an error instead.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Mutex, PoisonError, TryLockError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::IntoPyDict;

use crate::error::Result;

/// How many forks lie between the first process and this one. It is quicker to read than an id.
static FORKS: AtomicU32 = AtomicU32::new(0);

#[pyfunction]
fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

pub(crate) fn count_forks(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        let hook = [("after_in_child", wrap_pyfunction!(count_fork, module)?)];
        register.call((), Some(&hook.into_py_dict(py)?))?;
    }
    Ok(())
}

pub(crate) struct Lock {
    agent: Mutex<swiftq::Agent>,
    /// The thread that holds the lock, or 0.
    holder: AtomicUsize,
    /// [`FORKS`] in the latest process where the agent was known to be whole.
    forks: AtomicU32,
}

struct Held<'a>(&'a AtomicUsize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

impl Lock {
    pub(crate) fn new(agent: swiftq::Agent) -> Self {
        Self { agent: Mutex::new(agent), holder: 0.into(), forks: FORKS.load(Relaxed).into() }
    }

    /// Gives `work` the agent, once no other thread is using it.
    #[inline]
    pub(crate) fn with<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut swiftq::Agent) -> Result<T>,
    ) -> Result<T> {
        thread_local!(static THREAD: u8 = const { 0 });
        let thread = THREAD.with(|marker| std::ptr::from_ref(marker).addr());
        if self.forks.load(Relaxed) != FORKS.load(Relaxed) {
            self.adopt()?;
        }
        if self.holder.load(Relaxed) == thread {
            return Err(PyRuntimeError::new_err(
                "an agent cannot be used from inside its own environment or a signal handler; use a \
                 callback, or give the environment a frozen `agent.policy`",
            )
            .into());
        }
        let mut agent = self.agent.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        self.holder.store(thread, Relaxed);
        let _held = Held(&self.holder);
        work(&mut agent)
    }

    /// Checks the agent on its first use in a forked process, which has none of the other threads.
    #[cold]
    fn adopt(&self) -> PyResult<()> {
        let fault = match self.agent.try_lock() {
            Err(TryLockError::WouldBlock) => {
                "while the agent was in use, so its copy is half way through a step; fork when \
                 `learn` has returned"
            }
            Ok(agent) if agent.adapter().is_some() => {
                "from one whose agent is on a GPU, which cannot be shared; start processes with \
                 `spawn`"
            }
            _ => {
                self.forks.store(FORKS.load(Relaxed), Relaxed);
                return Ok(());
            }
        };
        Err(PyRuntimeError::new_err(format!(
            "this process was forked {fault}, or take `agent.policy` before the fork and use that"
        )))
    }
}
