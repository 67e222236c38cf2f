//! What the engine asks of its process. There is one test, because these are all process-wide.
#![expect(unsafe_code, reason = "a counting allocator and `fork` have no safe form")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use swiftq_nn::{
    Architecture, Batch, Conv, Graph, Image, Init, Inputs, Learner, Network, Optimizer, Part,
    Pixels, Precision, Scratch, Training,
};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const ROWS: usize = 32;
const IMAGE: usize = 4 * 30 * 30;

fn learner(threads: usize) -> (Graph, Learner) {
    let conv = |side, stride| Conv {
        channels: 16,
        kernel: [side; 2],
        stride: [stride; 2],
        padding: [1; 2],
    };
    let image = Image {
        shape: [4, 30, 30],
        pixels: Pixels::Bytes(0.01),
        convs: vec![conv(8, 4), conv(3, 1)],
    };
    let graph = Architecture {
        recurrence: None,
        images: vec![image],
        sets: Vec::new(),
        embedding: None,
        features: 0,
        hidden: vec![64],
        outputs: vec![1, 3],
        layer_norm: true,
        noisy: true,
        shared_output_bias: false,
    }
    .graph();
    let parameters = graph.initialise(Init::LeCun, &mut Xoshiro256PlusPlus::seed_from_u64(0));
    let optimizer = Optimizer::Adam { epsilon: 1e-8 };
    let training = Training {
        max_grad_norm: Some(1.0),
        target: true,
        precision: Precision::Auto,
        threads,
        ..Training::new(optimizer)
    };
    let learner = Learner::new(&graph, training, &parameters);
    (graph, learner)
}

fn inputs(bytes: &[u8]) -> Inputs<'_> {
    Inputs { rows: ROWS, floats: &[], bytes, codes: &[] }
}

fn step(learner: &mut Learner, bytes: &[u8]) {
    let learned = inputs(bytes);
    learner.predict(learned, 0, &mut [0.0; ROWS * 4]);
    let batch = Batch { learned, online: Some(learned), target: Some(learned) };
    let norm = learner.fit(batch, 1e-3, &mut |outputs, gradient| {
        gradient.copy_from_slice(outputs.learned);
        true
    });
    assert!(norm.is_some());
    learner.blend_target(0.5);
}

/// Warms up on blank images, which have the fewest distinct patches, and goes on to noise.
fn nothing_is_allocated_once_warm(noise: &[u8]) {
    let (blank, (graph, mut learner)) = (vec![0; ROWS * IMAGE], learner(1));
    let (network, mut scratch) =
        (Network::new(&graph, &learner.read(Part::Online)), Scratch::default());
    let [cold, warm] = [&blank, noise].map(|bytes| {
        let before = ALLOCATIONS.get();
        step(&mut learner, bytes);
        network.predict(inputs(bytes), &mut scratch, &mut [0.0; ROWS * 4]);
        ALLOCATIONS.get() - before
    });
    assert!(cold > 0);
    assert_eq!(warm, 0);
}

#[cfg(unix)]
fn a_forked_learner_goes_on_without_its_workers(noise: &[u8]) {
    let [mut alone, mut threaded] = [1, 3].map(|threads| learner(threads).1);
    (0..4).for_each(|_| step(&mut alone, noise));
    (0..2).for_each(|_| step(&mut threaded, noise));
    // SAFETY: the child only computes and leaves, and an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let same = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
                (0..2).for_each(|_| step(&mut threaded, noise));
                threaded.read(Part::Online) == alone.read(Part::Online)
            }));
            libc::_exit(i32::from(!matches!(same, Ok(true))));
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[cfg(target_os = "linux")]
fn workers_sleep_when_idle_and_end_with_their_learner(noise: &[u8]) {
    let states = || -> Vec<String> {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let stats =
            tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
        stats.filter_map(|stat| Some(stat.split_once("(swiftq) ")?.1[..1].to_owned())).collect()
    };
    let reaches = |wanted: &[&str]| {
        (0..3000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            states() == wanted
        })
    };
    let (_, mut learner) = learner(3);
    assert!(reaches(&[]));
    step(&mut learner, noise);
    assert!(reaches(&["S", "S"]));
    drop(learner);
    assert!(reaches(&[]));
}

#[test]
fn the_engine_is_a_good_guest() {
    let noise: Vec<u8> =
        Xoshiro256PlusPlus::seed_from_u64(1).random_iter().take(ROWS * IMAGE).collect();
    nothing_is_allocated_once_warm(&noise);
    #[cfg(unix)]
    a_forked_learner_goes_on_without_its_workers(&noise);
    #[cfg(target_os = "linux")]
    workers_sleep_when_idle_and_end_with_their_learner(&noise);
}
