//! Holding the target still.

use super::results::{Tracks, curves};
use super::{Lab, Lesson};
use crate::Result;
use crate::command::report::draw::Curves;
use crate::command::report::page::Page;
use crate::command::report::text::count;

pub(super) const LESSON: Lesson =
    Lesson { name: "target-network", title: "The target network", seeds: 20, teach };

const FLAGS: &str =
    "--preset dqn --net-arch 32,32 --learning-rate 0.003 --train-freq 2 --steps 24k";
const VARIANTS: [(&str, &str); 5] = [
    ("none", "--target-network none"),
    ("copy every 20", "--target-update-interval 20"),
    ("copy every 200", "--target-update-interval 200"),
    ("copy every 8,000", "--target-update-interval 8000"),
    ("blend, τ = 0.01", "--tau 0.01"),
];
/// A reward of 1 for ever, at the preset's discount of 0.99.
const CEILING: f64 = 100.0;
const SCORE: usize = 0;
const VALUE: usize = 1;

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    let track = |(name, flags)| {
        lab.track(name, "cartpole", &format!("{FLAGS} {flags}"), |agent| {
            let at_rest = agent.q_values(&[0.0; 4])?.into_iter().fold(f32::MIN, f32::max);
            Ok([agent.evaluate(5)?.mean, at_rest.into()])
        })
    };
    let variants: Vec<Tracks<2>> = VARIANTS.into_iter().map(track).collect::<Result<_>>()?;
    let [none, _, periodic, rare, soft] = [0, 1, 2, 3, 4].map(|index| &variants[index]);
    let score = |tracks: &Tracks<2>| tracks.after(SCORE, 0);

    page.text(
        "A target is made from the network's own values. Raising Q(s,a) also raises the value of the next state, which \
         looks much the same, and so raises the target: the network can chase itself upwards. A target network is a \
         second set of weights w′, used only for targets. It is either copied now and then, or blended after each update:",
    );
    page.equation(
        "y = r + γ · max Q(s′,·; w′)\nw′ ← w every so many steps, or w′ ← τ · w + (1 − τ) · w′",
    );
    page.text(format!(
        "These agents balance a pole for {} steps. Each step pays 1 and γ is 0.99, so no true value can pass {CEILING}. \
         The learning rate is high, which makes a moving target matter more. A target that is too still has its own \
         cost: each copy lets values look only one step further ahead.",
        count(none.steps())
    ));
    page.heading("What happened");
    let row = |tracks: &Tracks<2>| {
        vec![tracks.name.clone(), score(tracks).mean(), tracks.last(VALUE).mean()]
    };
    page.table(
        &["Target network", "Mean score over the run", "Final Q of an upright pole"],
        variants.iter().map(row),
    );
    page.note(none.last(VALUE).against(CEILING, "the highest possible value", "Final Q"));
    for (one, other) in [(periodic, none), (periodic, rare), (soft, periodic)] {
        page.note(score(one).versus(&score(other), "Score"));
    }
    let values = curves("The moving target", "max Q of an upright pole", &variants, VALUE);
    let values = Curves { log_y: true, level: Some(("highest possible", CEILING)), ..values };
    page.figure("values", values.svg(), "A value above the dashed line is certainly wrong.");
    let scores = curves("Scores", "steps balanced by greedy play", &variants, SCORE);
    page.figure("scores", scores.svg(), "An episode is cut at 500 steps.");
    page.heading("Try next");
    page.command(format!(
        "swiftq compare cartpole {FLAGS} --vary target_update_interval=20,100,500,2000 --seeds 10 --out runs/target-network"
    ));
    Ok(())
}
