//! Learning from pictures, and why one is not enough.

use super::results::{Tracks, curves};
use super::{Lab, Lesson};
use crate::command::report::page::Page;
use crate::command::report::text::count;
use crate::command::report::watch::{Animation, Playback};
use crate::env::IntoEnvSource;
use crate::{Policy, Result};

pub(super) const LESSON: Lesson = Lesson {
    name: "pixels",
    title: "Learning from pixels: one frame or a stack",
    seeds: 10,
    teach,
};

const FLAGS: &str = "--convs 16x6/6 --net-arch 64 --learning-rate 0.001 --n-steps 1 --gamma 0.9 --train-freq 4 --steps 36k";
const VARIANTS: [(&str, usize); 2] = [("one frame", 1), ("a stack of two", 2)];

fn teach(lab: &Lab, page: &mut Page) -> Result<()> {
    let track = |(name, frames)| {
        lab.track(name, "chase", &format!("{FLAGS} --frame-stack {frames}"), |agent| {
            Ok([agent.evaluate(10)?.mean])
        })
    };
    let variants: Vec<Tracks<1>> = VARIANTS.into_iter().map(track).collect::<Result<_>>()?;

    page.text(
        "In chase the agent sees only a small grey picture of a maze. Catching a ghost from behind pays 1, meeting one \
         head-on costs 1, and a pellet pays a little. A convolution slides the same few filters over the picture, so \
         what it learns about a ghost in one place holds in every place.",
    );
    page.text(
        "A ghost looks the same from every side, so one picture cannot say which way it is going. Q-learning needs a \
         state that holds all that matters for the future, and the latest frames together can be one:",
    );
    page.equation("s = (the frame before, this frame)");
    page.heading("What happened");
    page.text(format!(
        "Both variants are swiftq's default agent with a small ConvNet, and train for {} steps.",
        count(variants[0].steps())
    ));
    let row = |tracks: &Tracks<1>| vec![tracks.name.clone(), tracks.last(0).mean()];
    page.table(&["The agent sees", "Final score"], variants.iter().map(row));
    page.note(variants[1].last(0).versus(&variants[0].last(0), "Final score"));
    let chart = curves("One frame or a stack", "score of greedy play", &variants, 0);
    page.figure("scores", chart.svg(), "A game lasts 100 steps.");
    let caption =
        "One game by the first seed's agent with a stack, in colour. The agent's own view is grey.";
    page.animation("chase", one_game(variants[1].policy())?, caption);
    page.heading("Try next");
    page.command(format!("swiftq train chase {FLAGS} --frame-stack 2"));
    page.text(
        "Atari is the same idea at a larger size: a stack of four 84x84 frames. It needs swiftq's Python package with its \
         Atari extra, and far more steps.",
    );
    page.command("swiftq train ALE/MsPacman-v5 --steps 1M");
    Ok(())
}

fn one_game(policy: &Policy) -> Result<Vec<u8>> {
    let (mut playback, mut animation) =
        (Playback::new(policy, &*"chase".into_source()?, 0)?, Animation::new(5.0));
    loop {
        let moment = playback.advance()?;
        animation.add(moment)?;
        if moment.ended {
            return animation.finish();
        }
    }
}
