//! What every built-in environment must do.

use std::collections::HashSet;

use rand::RngExt;
use swiftq::env::builtin::{self, Acrobot, Boards, CartPole, Chase, Grid, MountainCar};
use swiftq::env::{IntoEnvSource, LaneStep, Purpose, Request};
use swiftq::{Env, Observation, Rng, Step};

use crate::{assert_refused, observe, rng};

#[test]
fn each_name_makes_an_environment_that_its_spec_makes_again() {
    for (name, _) in builtin::list() {
        let source = name.into_source().unwrap();
        let spec = source.spec();
        assert_eq!(spec.name.as_deref(), Some(*name));
        assert_eq!(spec.action_names.len(), spec.action_space.actions().unwrap());
        assert_eq!(builtin::from_spec(spec).unwrap().unwrap().spec(), spec);

        let request = Request { purpose: Purpose::Watch, lanes: 1, time_limit: None, atari: None };
        let (mut lanes, mut out) = (source.open(request).unwrap().unwrap(), [LaneStep::default()]);
        lanes.reset(0, &mut out).unwrap();
        let obs = &out[0].first_obs;
        assert_eq!((obs.values.len(), obs.bytes.len()), spec.observation_space.lengths());
        let frame = lanes.render().unwrap().unwrap();
        assert_eq!(frame.rgb.len(), 3 * frame.width * frame.height);
        assert!((3..=8).contains(&frame.rgb.chunks(3).collect::<HashSet<_>>().len()), "{name}");
    }
}

#[test]
fn an_unknown_name_gets_the_nearest_and_the_way_to_gymnasium() {
    assert!(builtin::find("LunarLander-v3").unwrap().is_none());
    assert_refused("CartPole-v1".into_source(), "`cartpole`");
    assert_refused("LunarLander-v3".into_source(), "pip install .");
}

#[test]
fn classic_starts_fill_gymnasiums_ranges() {
    fn check<E: Env>(mut env: E, number: usize, low: f32, high: f32) {
        let mut rng = rng(0);
        let (least, most) = (0..1000).fold((f32::MAX, f32::MIN), |(least, most), _| {
            env.reset(&mut rng).unwrap();
            let value = observe(&env).values[number];
            (least.min(value), most.max(value))
        });
        assert!((low..low + 0.002).contains(&least) && (high - 0.002..=high).contains(&most));
    }
    (0..4).for_each(|number| check(CartPole::default(), number, -0.05, 0.05));
    for number in [1, 3, 4, 5] {
        check(Acrobot::default(), number, -0.1, 0.1);
    }
    check(MountainCar::default(), 0, -0.6, -0.4);
    check(MountainCar::default(), 1, 0.0, 0.0);
}

fn play(env: &mut impl Env, steps: usize, rng: &mut Rng) -> Vec<(Step, Observation)> {
    let actions = env.action_space().actions().unwrap();
    let mut history = Vec::new();
    while history.len() < steps {
        let action = rng.random_range(0..actions);
        if observe(env).mask.get(action) != Some(&false) {
            let step = env.step(action, rng).unwrap();
            history.push((step, observe(env)));
            if step.ended() {
                env.reset(rng).unwrap();
            }
        }
    }
    history
}

fn check_snapshots<E: Env + Clone>(fresh: E) {
    let (mut env, mut rng) = (fresh.clone(), rng(0));
    env.reset(&mut rng).unwrap();
    for _ in 0..50 {
        let (saved, mut copy) = (env.snapshot().unwrap(), fresh.clone());
        copy.restore(&saved).unwrap();
        assert_eq!(play(&mut copy, 17, &mut rng.clone()), play(&mut env, 17, &mut rng));

        assert!(copy.restore(&saved[..saved.len() - 1]).is_err());
        assert!(copy.restore(&[&saved[..], &[0]].concat()).is_err());
        for _ in 0..40 {
            let mut damaged = saved.clone();
            damaged[rng.random_range(0..saved.len())] ^= 1 << rng.random_range(0..8);
            if copy.restore(&damaged).is_ok() {
                let history = play(&mut copy, 5, &mut rng);
                assert!(history.iter().flat_map(|(_, obs)| &obs.values).all(|x| x.is_finite()));
            }
        }
    }
    assert!(env.step(99, &mut rng).is_err());
}

#[test]
fn snapshots_continue_exactly_and_damaged_ones_do_no_harm() {
    for name in ["grid3x3", "gridworld", "gridworld-player", "cliff"] {
        check_snapshots(Grid::named(name).unwrap());
    }
    let slippery = Grid::parse("slip = 0.3\nS.#\n.PG\nS..").unwrap();
    check_snapshots(slippery.mdp(0.9).unwrap());
    check_snapshots(slippery);
    check_snapshots(Boards::all());
    check_snapshots(Boards::all().compact());
    check_snapshots(CartPole::default());
    check_snapshots(Acrobot::default());
    check_snapshots(MountainCar::default());
    check_snapshots(Chase::default());

    let broken = CartPole { state: [0.0, f64::NAN, 0.0, 0.0] }.snapshot().unwrap();
    assert!(CartPole::default().restore(&broken).is_err());
}
