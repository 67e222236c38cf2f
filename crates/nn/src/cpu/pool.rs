//! A few threads that share short tasks with their caller.
//!
//! An update has several phases of some microseconds each, too short for a pool that sleeps
//! between them. Task `i` is offered first to thread `i % threads`, so that its data stays in one
//! core's cache, and any thread takes what another has not begun. The caller therefore never waits
//! for a worker that is asleep, starved, or lost in a `fork`.
#![expect(unsafe_code, reason = "lasting threads run a closure that borrows from the caller")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

/// The most threads in a pool.
pub const MAX_THREADS: usize = 64;
/// The most tasks on offer at once.
const ROUND: usize = 128;
/// How long an idle worker watches for work before it sleeps.
const PATIENCE: Duration = Duration::from_micros(250);

struct Offer<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    threads: usize,
}

/// One thread's tasks, on a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
struct Queue {
    /// The range of its turns that nobody has claimed, as `start << 16 | end`.
    turns: AtomicU32,
    asleep: AtomicBool,
}

impl Queue {
    fn has_work(&self) -> bool {
        let turns = self.turns.load(SeqCst);
        turns >> 16 < turns & 0xffff
    }

    /// The owner claims from the front, and others from the back.
    fn claim(&self, own: bool) -> Option<usize> {
        let shrink = |turns: u32| {
            (turns >> 16 < turns & 0xffff).then(|| if own { turns + (1 << 16) } else { turns - 1 })
        };
        let turns = self.turns.try_update(AcqRel, Acquire, shrink).ok()?;
        Some(if own { turns >> 16 } else { (turns & 0xffff) - 1 } as usize)
    }
}

#[derive(Default)]
struct Shared {
    queues: Vec<Queue>,
    offer: AtomicPtr<Offer<'static>>,
    unfinished: AtomicUsize,
    panicked: AtomicBool,
    closed: AtomicBool,
}

impl Shared {
    fn work(&self, me: usize) {
        let mut finished = 0;
        for owner in (me..self.queues.len()).chain(0..me) {
            while let Some(turn) = self.queues[owner].claim(owner == me) {
                // SAFETY: an offer is published before its tasks, and its caller keeps it alive
                // until every claimed task has been counted as finished.
                let offer = unsafe { &*self.offer.load(Acquire) };
                let task = || (offer.task)(owner + turn * offer.threads);
                if catch_unwind(AssertUnwindSafe(task)).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                finished += 1;
            }
        }
        self.unfinished.fetch_sub(finished, Release);
    }

    fn serve(&self, me: usize) {
        let queue = &self.queues[me];
        let called = || queue.has_work() || self.closed.load(SeqCst);
        while !self.closed.load(SeqCst) {
            self.work(me);
            if !watch(|| queue.has_work()) {
                queue.asleep.store(true, SeqCst);
                if !called() {
                    thread::park();
                }
                queue.asleep.store(false, SeqCst);
            }
        }
    }
}

/// Waits a short while for `ready`, giving the core to any other thread that wants it.
fn watch(ready: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        thread::yield_now();
    }
}

/// The caller, and workers that start when they are first needed.
pub struct ThreadPool {
    shared: Arc<Shared>,
    /// `None` where the system refused a thread: the others then take its tasks.
    workers: Vec<Option<Thread>>,
    process: u32,
}

impl ThreadPool {
    pub fn new(threads: usize) -> Self {
        let queues = (0..threads.clamp(1, MAX_THREADS)).map(|_| Queue::default()).collect();
        let shared = Arc::new(Shared { queues, ..Shared::default() });
        Self { shared, workers: Vec::new(), process: std::process::id() }
    }

    pub fn size(&self) -> usize {
        self.shared.queues.len()
    }

    /// Calls `task` on every item, using about `threads` threads.
    pub fn for_each<T: Send>(
        &mut self,
        threads: usize,
        mut items: impl Iterator<Item = T>,
        task: impl Fn(T) + Sync,
    ) {
        if threads <= 1 {
            return items.for_each(task);
        }
        loop {
            let mut round = ArrayVec::<_, ROUND>::new();
            round.extend(items.by_ref().take(ROUND).map(|item| Mutex::new(Some(item))));
            self.run(threads, round.len(), &|i| {
                let item = round[i].lock().ok().and_then(|mut item| item.take());
                task(item.expect("a task is claimed once"));
            });
            if !round.is_full() {
                return;
            }
        }
    }

    fn run(&mut self, threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let threads = threads.min(tasks).min(self.size());
        if threads <= 1 {
            return (0..tasks).for_each(task);
        }
        self.hire(threads);
        let (shared, offer) = (&*self.shared, Offer { task, threads });
        shared.unfinished.store(tasks, Relaxed);
        shared.offer.store((&raw const offer).cast_mut().cast(), Release);
        for (i, queue) in shared.queues[..threads].iter().enumerate().rev() {
            queue.turns.store((tasks - i).div_ceil(threads) as u32, SeqCst);
            if queue.asleep.load(SeqCst) && queue.asleep.swap(false, SeqCst) {
                self.wake(i);
            }
        }
        shared.work(0);
        while !watch(|| shared.unfinished.load(Acquire) == 0) {
            thread::sleep(Duration::from_micros(20));
        }
        assert!(!shared.panicked.swap(false, Relaxed), "a task of the engine panicked");
    }

    fn hire(&mut self, threads: usize) {
        for me in self.workers.len() + 1..threads {
            let shared = Arc::clone(&self.shared);
            let worker =
                thread::Builder::new().name("swiftq".into()).spawn(move || shared.serve(me));
            self.workers.push(worker.ok().map(|worker| worker.thread().clone()));
        }
    }

    /// After a `fork` the workers are gone, and on some systems it is a fault to signal them.
    fn wake(&self, thread: usize) {
        if let Some(worker) = &self.workers[thread - 1]
            && self.process == std::process::id()
        {
            worker.unpark();
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        (1..=self.workers.len()).for_each(|thread| self.wake(thread));
    }
}
