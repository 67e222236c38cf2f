//! Bad options and bad environments get errors that name the cause, and nothing is lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use swiftq::{Agent, Checkpoint, Error, Observation, Options, Space, Step};

use crate::scripted::{Scripted, options, trained, try_options};

fn assert_says(error: &Error, words: &[&str]) {
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} should have {words:?}");
}

#[test]
fn bad_options_are_refused_before_any_work() {
    let cases: [(&str, &[&str]); 17] = [
        ("gamma=1.5", &["`gamma`", "from 0 to 1"]),
        ("gamma=nan", &["`gamma`"]),
        ("batch_size=0", &["`batch_size`", "from 1"]),
        ("batch_size=1.5", &["whole number"]),
        ("learning_rat=0.1", &["nearest is `learning_rate`"]),
        ("preset=doubledqn", &["nearest is `double-dqn`"]),
        ("preset=tabular", &["finite space", "Box([4], float)"]),
        ("learning_starts=5000", &["nothing would be learned"]),
        ("gradient_steps=0", &["nothing would be learned"]),
        ("preset=double-dqn target_network=none", &["`double` needs a target network"]),
        (
            "preset=online buffer_size=5",
            &["`buffer_size` would have no effect", "experience = replay"],
        ),
        ("sticky_actions=0.25", &["Atari"]),
        ("preset=pqn head=quantile", &["head = scalar"]),
        ("head=categorical v_min=3 v_max=3", &["`v_min`"]),
        ("net_arch=65536,65536", &["parameters", "limit"]),
        ("eval_interval=10 eval_episodes=0", &["`eval_episodes`"]),
        ("seed=-1", &["`seed`"]),
    ];
    for (words, expected) in cases {
        let error = try_options(words)
            .and_then(|options| Agent::new("cartpole", &options)?.learn(1000))
            .expect_err(words);
        assert!(matches!(error, Error::Input(_)));
        assert_says(&error, expected);
    }
    assert_says(&Agent::new("cartpole", &Options::new().gamma(-1.0)).unwrap_err(), &["`gamma`"]);
    assert_says(&Agent::new("gridworld", &options("preset=tabular")).unwrap_err(), &["can index"]);
}

#[test]
fn spaces_and_sizes_past_the_limits_are_refused() {
    let refusal = |obs: Space, actions: Space, words: &str| {
        Agent::from_spaces(obs, actions, &options(words)).unwrap_err()
    };
    let (floats, two) = (|| Space::floats(&[1000]), || Space::discrete(2));
    assert_says(&refusal(floats(), floats(), ""), &["continuous actions"]);
    assert_says(&refusal(floats(), Space::multi_discrete(&[1000; 9]), ""), &["65536 combinations"]);
    assert_says(&refusal(floats(), Space::discrete(0), ""), &["at least one value"]);
    assert_says(&refusal(Space::floats(&[usize::MAX, 3]), two(), ""), &["must hold"]);
    assert_says(
        &refusal((0..20).fold(floats(), |inner, _| Space::Tuple(vec![inner])), two(), ""),
        &["nested"],
    );
    assert_says(&refusal(Space::bytes(&[30, 30]), two(), "preset=nature"), &["do not fit"]);

    let error = refusal(floats(), two(), "buffer_size=4e9");
    assert_says(&error, &["16032.0 GB"]);
    let cure = error.to_string().split('`').nth(1).unwrap().replace(' ', "");
    Agent::from_spaces(floats(), two(), &options(&cure)).unwrap();
}

#[test]
fn a_nan_reward_names_its_step_and_lane_and_the_agent_goes_on() {
    let calls = Arc::new(AtomicU32::new(0));
    let env = Scripted::new(move |_, _, _| {
        Step::new(if calls.fetch_add(1, Ordering::Relaxed) == 17 { f64::NAN } else { 1.0 }, false)
    });
    let mut agent =
        Agent::new(env.clone(), &options("preset=dqn n_envs=2 learning_starts=0 steps=100"))
            .unwrap();
    assert_says(
        &agent.learn(100).unwrap_err(),
        &["step 17, lane 1", "NaN reward", "unchanged since step 16"],
    );
    assert_eq!(agent.steps(), 16);
    Checkpoint::from_bytes(agent.to_bytes().unwrap())
        .unwrap()
        .resume(None, &Options::new())
        .unwrap();
    agent.learn(100).unwrap();
    assert!(agent.q_values(&[0.0]).unwrap()[0].is_finite());
}

#[test]
fn bad_observations_name_their_field() {
    type Spoil = fn(&mut Observation);
    let cases: [(Spoil, &str); 7] = [
        (|obs| obs.values[1] = f32::INFINITY, "`obs.stock[1]` = inf"),
        (|obs| obs.values[2] = 7.0, "`obs.day` = 7, which must be a whole number from 0 to 6"),
        (|obs| obs.values[2] = 0.5, "`obs.day` = 0.5"),
        (|obs| obs.values.push(0.0), "4 values"),
        (|obs| obs.mask.fill(false), "no legal action"),
        (|obs| obs.mask.push(true), "3 entries"),
        (|obs| obs.mask.clear(), "no action mask"),
    ];
    let space = Space::Dict(vec![
        ("stock".into(), Space::floats(&[2])),
        ("day".into(), Space::discrete(7)),
    ]);
    for (spoil, expected) in cases {
        let env = Scripted::new(|_, _, _| Step::new(0.0, false)).showing(
            space.clone(),
            move |time, obs| {
                (obs.values, obs.mask) = (vec![0.0; 3], vec![true; 2]);
                if time == 5 {
                    spoil(obs);
                }
            },
        );
        let mut agent = Agent::new(env, &options("")).unwrap();
        assert_says(&agent.learn(100).unwrap_err(), &["step 5, lane 0", expected]);
        assert_says(&agent.evaluate(1).unwrap_err(), &["evaluation step 5, lane 0", expected]);
    }
}

#[test]
fn a_diverged_agent_keeps_a_usable_policy_and_its_last_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let mut agent = trained(
        "cartpole",
        "preset=dqn optimizer=sgd learning_rate=1e9 loss=squared max_grad_norm=0 steps=1000",
        50,
    );
    agent.checkpoint(&folder).unwrap();
    let error = agent.learn(950).unwrap_err();
    assert!(matches!(error, Error::Diverged(_)));
    assert_says(&error, &["step 10", "lane 0", "`learning_rate`", "keeps its policy"]);
    assert!(agent.q_values(&[0.1; 4]).unwrap().iter().all(|value| value.abs() < 10.0));
    assert!(agent.checkpoint(&folder).is_err() && agent.learn(1).is_err());
    assert_eq!(Agent::resume(&folder, "cartpole").unwrap().steps(), 50);
}

#[test]
fn a_policy_refuses_what_it_was_not_made_for() {
    let mut agent = trained("cartpole", "", 100);
    let policy = agent.policy().unwrap().clone();
    assert_says(
        &policy.evaluate("acrobot", 1).unwrap_err(),
        &["Box([4], float)", "Box([6], float)", "use cartpole"],
    );
    assert_says(&policy.predict(&[0.0; 3]).unwrap_err(), &["3 values"]);
    assert_says(&policy.predict(&[0.0, f32::NAN, 0.0, 0.0]).unwrap_err(), &["`obs[1]` = NaN"]);
    assert_says(
        &agent.observe(Step::new(0.0, false), &[0.0; 4]).unwrap_err(),
        &["call `act` first"],
    );
    assert_says(&agent.evaluate(0).unwrap_err(), &["episodes"]);
}

#[test]
fn config_files_read_the_same_however_they_were_saved() {
    let spec = Agent::new("cartpole", &Options::new()).unwrap().env().clone();
    let resolve = |text: &str| Options::parse(text).and_then(|options| options.resolve(&spec));
    let clean =
        resolve("seed = 1\npreset = \"dqn\"\nsteps = 100000\nnet_arch = [32, 32]\ndouble = true\n")
            .unwrap();
    for steps in ["1e5", "100_000", "100k", "\"100K\"", "0.1M"] {
        let text = format!(
            "\u{feff}# notes\r\n\r\nSeed=1\r\npreset = DQN # why\r\nsteps = {steps}\r\nnet-arch = 32,32\r\ndouble = True"
        );
        assert_eq!(resolve(&text).unwrap(), clean);
    }
    assert_eq!(resolve(&clean.to_toml(&spec)).unwrap(), clean);
    assert_says(&resolve("seed = 1\n\ngama = 0.9").unwrap_err(), &["line 3", "`gamma`"]);
    assert_says(&resolve("seed = 1\nSEED = 2").unwrap_err(), &["line 2", "twice"]);
    assert_says(&resolve("seed = 1\nsteps: 5").unwrap_err(), &["line 2", "name = value"]);
    assert_says(&resolve("gamma = 0,9").unwrap_err(), &["line 1", "must be a number"]);
}
