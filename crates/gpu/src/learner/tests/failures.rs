//! What the GPU learner does with bad numbers, wrong arguments and a failing device.

use super::*;

fn small_twins() -> (Twins, Data) {
    let mut twins = Twins::new(dense(3, &[5], &[2]).graph(), ADAM, Random::seed_from_u64(4));
    let data = Data::draw(&twins.graph, 4, &mut twins.rng);
    (twins, data)
}

fn fill(delta: f32, go_on: bool) -> impl FnMut(Outputs, &mut [f32]) -> bool {
    move |_, gradient| {
        gradient.fill(delta);
        go_on
    }
}

#[test]
fn abandoned_and_overflowing_updates_change_nothing() {
    if skipped() {
        return;
    }
    let (mut twins, data) = small_twins();
    twins.fit([4, 0, 0], 1e-2);
    let state =
        |gpu: &GpuLearner| ADAM.parts().iter().map(|&part| gpu.read(part)).collect::<Vec<_>>();
    let before = state(&twins.gpu);
    assert_eq!(twins.gpu.fit(data.batch(), 1e-2, &mut fill(1.0, false)), Ok(None));
    assert_eq!(twins.gpu.fit(data.batch(), 1e-2, &mut fill(f32::NAN, true)), Ok(None));
    assert_eq!((twins.gpu.updates(), state(&twins.gpu)), (1, before.clone()));

    twins.gpu.fit(data.batch(), 1e-2, &mut fill(f32::MAX, true)).unwrap();
    assert_eq!(state(&twins.gpu), before);
    let norm = twins.gpu.fit(data.batch(), 1e-2, &mut fill(1.0, true)).unwrap().unwrap();
    assert!(!norm.is_finite());
    let after = twins.gpu.read(Part::Online).unwrap();
    assert!(after.iter().all(|weight| weight.is_finite()) && Ok(after) != before[0]);
}

#[test]
fn a_nan_input_reaches_the_outputs_of_its_own_row() {
    if skipped() {
        return;
    }
    let (mut twins, mut data) = small_twins();
    data.floats[3] = f32::NAN;
    let mut out = [0.0; 8];
    twins.gpu.predict(data.inputs(), 3, &mut out).unwrap();
    assert_eq!(out.map(f32::is_nan), [false, false, true, true, false, false, false, false]);
}

#[test]
fn wrong_arguments_are_errors() {
    if skipped() {
        return;
    }
    let (Twins { graph, cpu, .. }, data) = small_twins();
    let training = Training { optimizer: Optimizer::Sgd, target: false, ..ADAM };
    let mut gpu = GpuLearner::new(&graph, training, &cpu.read(Part::Online)).unwrap();
    let with_target = Batch { target: Some(data.inputs()), ..data.batch() };
    let empty = Data { rows: 0, floats: Vec::new(), bytes: Vec::new(), codes: Vec::new() };
    let errors = [
        (GpuLearner::new(&graph, training, &[0.0]).err(), "needs 32 parameters, not 1"),
        (gpu.predict(data.inputs(), 3, &mut [0.0]).err(), "needs 8 outputs, not 1"),
        (gpu.predict(Inputs { rows: 5, ..data.inputs() }, 0, &mut []).err(), "15 input floats"),
        (gpu.fit(with_target, 0.1, &mut fill(1.0, true)).err(), "no Target"),
        (gpu.fit(empty.batch(), 0.1, &mut fill(1.0, true)).err(), "at least one row"),
        (gpu.blend_target(1.0).err(), "no Target"),
        (gpu.read(Part::FirstMoment).err(), "no FirstMoment"),
        (gpu.write(Part::Online, &[0.0]).err(), "needs 32 parameters"),
    ];
    for (error, expected) in errors {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_batch_past_the_limits_is_refused_and_the_learner_goes_on() {
    if skipped() {
        return;
    }
    let mut twins = Twins::new(dense(1, &[1 << 14], &[1]).graph(), ADAM, Random::seed_from_u64(5));
    let data = Data::draw(&twins.graph, 1 << 16, &mut twins.rng);
    let error = twins.gpu.fit(data.batch(), 0.1, &mut fill(1.0, true)).unwrap_err();
    assert!(matches!(error, GpuError::TooLarge { what: "activations of a batch", .. }), "{error}");
    twins.fit([2, 0, 0], 1e-3);
    twins.compare(1e-3);
}

#[test]
fn a_lost_device_fails_every_call() {
    if skipped() {
        return;
    }
    let (Twins { mut gpu, cpu, .. }, data) = small_twins();
    let device = gpu.gpu.device.clone();
    let during_update = gpu.fit(data.batch(), 0.1, &mut |_, _| {
        device.destroy();
        true
    });
    let errors = [
        during_update.err(),
        gpu.predict(data.inputs(), 3, &mut [0.0; 8]).err(),
        gpu.fit(data.batch(), 0.1, &mut fill(1.0, true)).err(),
        gpu.blend_target(0.5).err(),
        gpu.read(Part::Online).err(),
        gpu.write(Part::Online, &cpu.read(Part::Online)).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(GpuError::Lost(_)))), "{errors:?}");
}

#[test]
fn a_machine_without_a_gpu_gets_an_error() {
    // This crate is built without the browser's backend, so asking for it hides every adapter.
    if std::env::var("WGPU_BACKEND").as_deref() == Ok("webgpu") {
        let learner = GpuLearner::new(&dense(1, &[], &[1]).graph(), ADAM, &[0.0; 2]);
        assert_eq!((crate::adapters(), learner.err()), (Vec::new(), Some(GpuError::NoAdapter)));
        return;
    }
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_machine_without_a_gpu_gets_an_error")
        .env("WGPU_BACKEND", "webgpu")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn a_learner_moves_between_threads_in_the_middle_of_its_work() {
    if skipped() {
        return;
    }
    let (mut twins, _) = small_twins();
    twins.fit([4, 0, 0], 1e-2);
    let moved = std::thread::spawn(move || {
        twins.fit([4, 0, 0], 1e-2);
        twins.compare(1e-3);
    });
    moved.join().unwrap();
}
