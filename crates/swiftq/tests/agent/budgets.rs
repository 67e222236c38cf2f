//! Budgets of time, and budgets that grow.

use swiftq::{Agent, Checkpoint, Options, Step};

use crate::scripted::{Scripted, open_map, options, trained, weights};

fn finished(env: impl swiftq::env::IntoEnvSource, words: &str) -> Agent {
    let mut agent = Agent::new(env, &options(words)).unwrap();
    agent.learn_to_end().unwrap();
    agent
}

fn repeated(agent: &Agent, env: &str) -> Agent {
    let config = Options::parse(&agent.settings().to_toml(agent.env())).unwrap();
    let mut again = Agent::new(env, &config).unwrap();
    again.learn_to_end().unwrap();
    again
}

#[test]
fn a_budget_of_time_becomes_the_steps_that_repeat_the_run() {
    for (env, words) in [("cartpole", "minutes=0.01 n_envs=3"), ("cliff", "minutes=0.005")] {
        let agent = finished(env, words);
        assert_eq!((agent.settings().minutes, agent.settings().steps), (0.0, agent.steps()));
        assert_eq!(weights(&repeated(&agent, env)), weights(&agent));
    }
    assert_eq!(finished("cliff", "minutes=60 steps=500").steps(), 500);
}

#[test]
fn a_run_with_no_budget_goes_on_until_it_stops_improving() {
    let file = open_map(50);
    let path = file.path().to_str().unwrap();
    assert!(trained(path, "", 50_000).evaluate(1).unwrap().mean < 0.0);

    let mut agent = finished(path, "");
    assert!((agent.evaluate(1).unwrap().mean - 0.03).abs() < 1e-6, "{:?}", agent.evaluate(1));
    assert!((100_000..2_000_000).contains(&agent.steps()));
    assert_eq!(weights(&repeated(&agent, path)), weights(&agent));
    assert_eq!(finished("grid3x3", "").steps(), 50_000);
}

#[test]
fn steps_added_after_a_run_has_ended_are_not_checked() {
    let mut agent = finished("grid3x3", "");
    agent.learn(200_000).unwrap();
    assert_eq!((agent.steps(), agent.settings().steps), (250_000, 50_000));
}

#[test]
fn a_time_too_short_for_the_warm_up_is_refused() {
    let mut agent = Agent::new("cartpole", &options("minutes=0.002 learning_starts=900k")).unwrap();
    assert!(agent.learn_to_end().unwrap_err().to_string().contains("raise `minutes`"));
}

#[test]
fn a_search_that_finds_nothing_ends() {
    let silent = Scripted::new(|_, _, _| Step::new(0.0, false)).cut_at(10);
    assert_eq!(finished(silent.clone(), "steps=1000 extend_to=1M").steps(), 8000);
    assert_eq!(finished(silent, "steps=1000 extend_to=3000").steps(), 3000);
}

#[test]
fn past_its_budget_a_run_explores_and_learns_again_unless_the_user_set_the_ends() {
    let last = |words: &str| {
        let bytes = trained("cliff", words, 1000).to_bytes().unwrap();
        let env = swiftq::env::IntoEnvSource::into_source("cliff").ok();
        let checkpoint = Checkpoint::from_bytes(bytes).unwrap();
        let mut agent = checkpoint.resume(env, &Options::new().steps(2000)).unwrap();
        agent.learn_to_end().unwrap();
        (agent.steps(), agent.progress().epsilon, agent.progress().learning_rate)
    };
    assert_eq!(last("steps=1000"), (2000, 0.2, 0.2));
    let chosen = "steps=1000 exploration_final_eps=0.01 learning_rate_final_fraction=0.125";
    assert_eq!(last(chosen), (2000, 0.01, 0.125));
}
