//! What an agent learns that its public interface does not show.

use swiftq_nn::Inputs;

use crate::env::{Mdp, MdpDefinition, Transition};
use crate::options::HeadKind;
use crate::{Agent, Options, head};

/// The atoms learned for the start of a game that pays 0, 1, 2 or 3 in the ratio 3:1:3:1.
fn learned_atoms(options: Options) -> Vec<f32> {
    let mut game = MdpDefinition::new(2, 1, 0.5);
    game.transitions = vec![
        Transition::new(0, 0, 1, 0.0).with_probability(0.5),
        Transition::new(0, 0, 1, 2.0).with_probability(0.5),
        Transition::new(1, 0, 1, 0.0).with_probability(0.75).ending(),
        Transition::new(1, 0, 1, 2.0).with_probability(0.25).ending(),
    ];
    let options = options.seed(0).gamma(0.5).n_steps(1).normalize_values(false);
    let mut agent = Agent::new(Mdp::new(game).unwrap(), &options).unwrap();
    agent.learn(20_000).unwrap();
    let (plan, q) = (&agent.trainer.plan, &mut agent.trainer.q);
    let mut outputs = vec![0.0; plan.head.width()];
    q.function
        .predict(Inputs { rows: 1, floats: &[1.0, 0.0], bytes: &[], codes: &[] }, 0, &mut outputs)
        .unwrap();
    plan.head.read(&outputs, &mut head::HeadScratch::default()).atoms[..plan.head.atoms()].to_vec()
}

fn assert_near(learned: &[f32], exact: &[f32], tolerance: f32) {
    assert_eq!(learned.len(), exact.len());
    assert!(learned.iter().zip(exact).all(|(a, b)| (a - b).abs() < tolerance), "{learned:?}");
}

#[test]
fn a_categorical_head_recovers_the_chances_of_the_returns() {
    let options = Options::new().head(HeadKind::Categorical).atoms(7).v_min(-2.0).v_max(4.0);
    assert_near(&learned_atoms(options), &[0.0, 0.0, 0.375, 0.125, 0.375, 0.125, 0.0], 0.025);
}

#[test]
fn a_quantile_head_recovers_the_quantiles_of_the_returns() {
    let options = Options::new().head(HeadKind::Quantile).atoms(8);
    assert_near(&learned_atoms(options), &[0.0, 0.0, 0.0, 1.0, 2.0, 2.0, 2.0, 3.0], 0.1);
}
