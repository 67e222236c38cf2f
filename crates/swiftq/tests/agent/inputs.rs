//! How large arrays and masks inside an observation are read.

use rand::{RngExt, SeedableRng};
use swiftq::env::Element;
use swiftq::options::Pictures;
use swiftq::{Agent, Observation, Policy, Rng, Space, Step};

use crate::scripted::{Scripted, options, trained};

#[test]
fn every_row_and_column_of_any_image_can_affect_the_values() {
    let rng = &mut Rng::seed_from_u64(0);
    for _ in 0..40 {
        let [height, width] = [(); 2].map(|()| rng.random_range(7..150));
        let preset = ["default", "dqn"][rng.random_range(0..2)];
        let words = format!(
            "preset={preset} frame_stack=1 image_layout=channels-first normalize_observations=false"
        );
        let space = Space::bytes(&[1, height, width]);
        let agent = Agent::from_spaces(space, Space::discrete(2), &options(&words)).unwrap();
        let bytes = (0..height * width).map(|_| rng.random_range(0..100)).collect();
        let mut obs = Observation { bytes, ..Observation::default() };
        let anywhere = rng.random_range(0..height * width);
        for pixel in [0, width - 1, (height - 1) * width, height * width - 1, anywhere] {
            let before = agent.q_values(&obs).unwrap();
            obs.bytes[pixel] = 255;
            assert_ne!(agent.q_values(&obs).unwrap(), before, "{height}x{width}, pixel {pixel}");
        }
    }
}

#[test]
fn only_a_picture_gets_a_stack_of_frames() {
    fn disc(cell: usize) -> bool {
        (cell / 32).abs_diff(12).pow(2) + (cell % 32).abs_diff(20).pow(2) < 30
    }
    type Cells = fn(usize) -> f32;
    let cases: [(Space, Cells, Pictures); 7] = [
        (Space::bytes(&[32, 32]), |cell| 200.0 * f32::from(disc(cell)), Pictures::Bytes),
        (Space::floats(&[32, 32]), |cell| 0.5 * f32::from(disc(cell)), Pictures::All),
        (Space::bytes(&[32, 32]), |cell| [0.0, 1.0, 2.0, 255.0][cell % 4], Pictures::None),
        (Space::bytes(&[32, 32, 3]), |cell| (cell % 11) as f32, Pictures::None),
        (Space::bytes(&[80, 80]), |_| 0.0, Pictures::None),
        (Space::floats(&[32, 32]), |cell| (cell % 2) as f32, Pictures::None),
        (Space::floats(&[32, 32]), |cell| 1e3 * f32::from(disc(cell)), Pictures::None),
    ];
    for (space, number, pictures) in cases {
        let (values, bytes) = space.lengths();
        let obs = Observation {
            values: (0..values).map(number).collect(),
            bytes: (0..bytes).map(|cell| number(cell) as u8).collect(),
            mask: Vec::new(),
        };
        let mut driven =
            Agent::from_spaces(space.clone(), Space::discrete(2), &options("")).unwrap();
        driven.act(&obs).unwrap();
        let env = Scripted::new(|_, _, _| Step::new(0.0, true))
            .showing(space, move |_, out| out.append(obs.view()));
        for agent in [driven, trained(env, "steps=1000", 1)] {
            let stack = if pictures == Pictures::None { 1 } else { 4 };
            assert_eq!(
                (agent.settings().pictures, agent.settings().frame_stack),
                (pictures, stack)
            );
        }
    }
}

/// The actions 1 and 2 take turns to be illegal, and an illegal action pays most.
fn with_mask_key() -> Scripted {
    let mask = Space::Box { shape: vec![3], element: Element::Bool };
    let space = Space::Dict(vec![("action_mask".into(), mask), ("x".into(), Space::floats(&[1]))]);
    let rule = |time: u32, action: usize, _: &mut Rng| {
        Step::new(if action == 2 - time as usize % 2 { 1e3 } else { action as f64 }, time == 6)
    };
    let env = Scripted::new(rule).showing(space, |time, obs| {
        obs.bytes.extend([1, (time % 2) as u8, 1 - (time % 2) as u8]);
        obs.values.push(time as f32);
    });
    Scripted { actions: Space::discrete(3), ..env }
}

#[test]
fn a_mask_in_the_observation_is_obeyed_everywhere() {
    for words in ["", "frame_stack=2", "preset=dqn learning_rate=0.003"] {
        let mut agent = trained(with_mask_key(), words, 3000);
        assert!(agent.metrics().iter().all(|row| row.step_reward.unwrap() <= 2.0));
        assert_eq!(agent.evaluate(2).unwrap().mean, 9.0, "{words}");
        let policy = Policy::from_bytes(&agent.policy().unwrap().to_bytes()).unwrap();
        assert!(!policy.needs_mask());
        let mut player = policy.player();
        let mut obs = Observation { values: vec![0.0], bytes: vec![1, 0, 1], mask: Vec::new() };
        assert_eq!(player.predict(&obs).unwrap(), 2);
        obs.bytes = vec![0, 1, 0];
        assert_eq!(player.predict(&obs).unwrap(), 1);
        // A mask given beside it forbids more.
        (obs.bytes, obs.mask) = (vec![1, 0, 1], vec![true, true, false]);
        assert_eq!(player.predict(&obs).unwrap(), 0);
    }
    assert!(
        trained(with_mask_key(), "observation_mask=false", 3000).evaluate(2).unwrap().mean > 1e3
    );
}

#[test]
fn a_key_that_cannot_be_a_mask_is_refused_with_the_cure() {
    let env = Scripted { actions: Space::discrete(4), ..with_mask_key() };
    let error = Agent::new(env, &options("")).unwrap_err().to_string();
    assert!(error.contains("observation_mask = false"), "{error}");
}
