//! Runs on this machine: built-in environments in threads, and the host's in processes.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::layout::Replicate;
use crate::command::host::Host;
use crate::monitor::Interrupt;
use crate::{Error, Result, capacity};

/// The share of the machine's memory that the runs may take together.
const MEMORY_SHARE: f64 = 0.7;
/// How long a process has to save itself, once it has been asked to stop.
const GRACE: Duration = Duration::from_secs(120);
/// How much of the end of a failed process's output is kept.
const OUTPUT_BYTES: u64 = 4000;

/// Told when the run of an index has ended and how, and now and then that none has.
pub(super) type Listener<'a> = &'a mut dyn FnMut(Option<(usize, Result<(), String>)>);

pub(super) fn run(
    replicates: &[Replicate],
    jobs: Option<usize>,
    host: &dyn Host,
    report: Listener,
) -> Result<()> {
    let processes = replicates
        .iter()
        .map(|replicate| replicate.condition.hosted.then(|| host.process()).transpose());
    let queue =
        Mutex::new(replicates.iter().zip(processes.collect::<Result<Vec<_>>>()?).enumerate());
    let (asked_to_stop, stopping) = (host.interrupt(), Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&stopping);
    let interrupt: Interrupt =
        Arc::new(
            move || if flag.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) },
        );
    let next = || queue.lock().ok()?.next().filter(|_| interrupt().is_ok());
    let threads = replicates.iter().map(|replicate| replicate.condition.settings.threads);
    let bytes = replicates.iter().map(|replicate| replicate.condition.bytes).fold(0.0, f64::max);
    let fitting = || {
        workers(
            capacity::cores(),
            threads.max().unwrap_or(1),
            capacity::MemoryLimit::now(0.0).limit,
            bytes,
        )
    };
    thread::scope(|scope| {
        let (sender, ends) = mpsc::channel();
        for _ in 0..jobs.unwrap_or_else(fitting).min(replicates.len()) {
            let (sender, next, interrupt) = (sender.clone(), &next, &interrupt);
            scope.spawn(move || {
                while let Some((index, (replicate, process))) = next() {
                    let _ = sender.send((index, run_one(replicate, process, interrupt)));
                }
            });
        }
        drop(sender);
        let mut result = Ok(());
        loop {
            let end = ends.recv_timeout(Duration::from_millis(50));
            result = result.and_then(|()| asked_to_stop());
            stopping.store(result.is_err(), Ordering::Relaxed);
            match end {
                Err(RecvTimeoutError::Disconnected) => return result,
                end => report(end.ok()),
            }
        }
    })
}

/// How many runs of this many `threads` and `bytes` fit at once. One is always tried.
fn workers(cores: usize, threads: usize, memory: f64, bytes: f64) -> usize {
    (cores / threads).min((MEMORY_SHARE * memory / bytes) as usize).max(1)
}

fn run_one(
    replicate: &Replicate,
    process: Option<Command>,
    interrupt: &Interrupt,
) -> Result<(), String> {
    if let Some(process) = process {
        replicate.condition.check_code()?;
        let ended = run_process(process, replicate, interrupt);
        return ended
            .unwrap_or_else(|error| Err(format!("cannot start a process for the run: {error}")));
    }
    let work = || {
        replicate.job().run(replicate.condition.source.clone(), &replicate.dir, interrupt.clone())
    };
    let ended = catch_unwind(AssertUnwindSafe(work)).map_err(|_| "the run panicked")?;
    ended.map_err(|error| error.to_string())
}

/// The process stops when its input closes, so it also stops if this one is killed.
fn run_process(
    mut process: Command,
    replicate: &Replicate,
    interrupt: &Interrupt,
) -> io::Result<Result<(), String>> {
    let mut output = tempfile::tempfile()?;
    process.args(["job", "--"]).arg(&replicate.dir);
    let mut child =
        process.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(output.try_clone()?).spawn()?;
    // If it has died already, its status says more than the broken pipe would.
    let _ =
        child.stdin.as_ref().map(|mut input| input.write_all(replicate.job().to_line().as_bytes()));
    let mut deadline = None;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        } else if interrupt().is_err() {
            child.stdin = None;
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + GRACE) {
                child.kill()?;
            }
        }
        thread::sleep(Duration::from_millis(5));
    };
    if status.success() {
        return Ok(Ok(()));
    }
    let mut text = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
    output.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    Ok(Err(match (status.code(), text.trim()) {
        (Some(1 | 2), text) if !text.is_empty() => text.trim_start_matches("error: ").to_owned(),
        (_, text) => format!("its process ended with {status}\n{text}").trim_end().to_owned(),
    }))
}

#[cfg(test)]
mod tests {
    use super::workers;

    #[test]
    fn runs_fill_the_cores_as_far_as_memory_allows() {
        assert_eq!(workers(16, 1, 64e9, 1e6), 16);
        assert_eq!(workers(16, 4, 64e9, 1e6), 4);
        assert_eq!(workers(16, 1, 8e9, 2e9), 2);
        assert_eq!(workers(2, 4, 8e9, 7e9), 1);
    }
}
