//! `swiftq eval`.

use clap::{ArgMatches, Command, value_parser};
use serde_json::json;

use super::output::{self, Facts};
use super::{Host, arguments};
use crate::{Evaluator, Result};

pub(super) fn command() -> Command {
    let epsilon = "The chance of a random action [default: the run's eval_epsilon]";
    let cap = "Stop an episode here [default: where it ends, or at 10,000 if it has no time limit]";
    let chance = |name, help| {
        arguments::flag(name, "X", help)
            .allow_negative_numbers(true)
            .value_parser(value_parser!(f64))
    };
    Command::new("eval").about("Score a policy over whole episodes").args([
        arguments::policy(),
        arguments::count_flag("episodes", "How many to play").default_value("20"),
        arguments::count_flag("seed", "Decides the episodes").default_value("0"),
        chance("epsilon", epsilon),
        chance("sticky-actions", "For Atari: the chance of a repeated action [default: the run's]"),
        arguments::count_flag("step-cap", cap),
        arguments::env(),
        arguments::json(),
    ])
}

pub(super) fn run(matches: &ArgMatches, host: &dyn Host) -> Result<()> {
    let (policy, env) = arguments::load_policy_and_env(matches, host)?;
    let count = |name| matches.get_one::<u64>(name).copied();
    let (episodes, seed) =
        (count("episodes").unwrap_or_default(), count("seed").unwrap_or_default());
    let epsilon = matches.get_one("epsilon").copied().unwrap_or(policy.protocol().eval_epsilon);
    let mut evaluator =
        Evaluator::new(episodes as usize).seed(seed).epsilon(epsilon).interrupt(host.interrupt());
    if let Some(cap) = count("step-cap") {
        evaluator = evaluator.step_cap(cap);
    }
    if let Some(&chance) = matches.get_one("sticky-actions") {
        evaluator = evaluator.sticky_actions(chance);
    }
    let protocol = evaluator.protocol(&policy)?;
    let name = env.spec().name.clone();
    let evaluation = evaluator.run(&policy, env)?;
    if matches.get_flag("json") {
        let mut object = json!(evaluation);
        for (key, value) in
            [("env", json!(name)), ("seed", json!(seed)), ("epsilon", json!(epsilon))]
        {
            object[key] = value;
        }
        object["protocol"] = json!(protocol);
        return output::print(&object.to_string());
    }
    let mut facts = Facts::default();
    let steps = output::grouped(policy.protocol().steps);
    facts.add(
        "Policy",
        format!("trained for {steps} steps, playing {}", name.as_deref().unwrap_or("a map")),
    );
    facts.add_evaluation(&evaluation, epsilon);
    facts.add_protocol(&protocol);
    facts.print()
}
