use std::sync::Arc;

use super::*;
use crate::env::{EnvSpec, IntoEnvSource, Mdp, MdpDefinition, Transition};
use crate::{Agent, Options};

fn solved_grid() -> (Policy, Arc<dyn EnvSource>) {
    let options = Options::new().preset("tabular").seed(0).gamma(0.9).learning_rate(1.0);
    let mut agent = Agent::new("grid3x3", &options).unwrap();
    agent.learn(3000).unwrap();
    (agent.policy().unwrap().clone(), "grid3x3".into_source().unwrap())
}

/// Gives two lanes that restart in the step that ends an episode, as a vector environment may.
struct Hasty(Arc<dyn EnvSource>);

impl EnvSource for Hasty {
    fn spec(&self) -> &EnvSpec {
        self.0.spec()
    }

    fn open(&self, request: Request) -> Result<Option<Box<dyn Lanes>>> {
        self.0.open(Request { purpose: Purpose::Train, lanes: 2, ..request })
    }
}

#[test]
fn episodes_are_told_alike_however_lanes_restart() {
    let (policy, source) = solved_grid();
    let lines = |source: &dyn EnvSource| {
        let mut playback = Playback::new(&policy, source, 0).unwrap();
        Vec::from_iter((0..10).map(|_| playback.advance().unwrap().line()))
    };
    let told = lines(&*source);
    assert_eq!(told[0], "episode 1, step 0, score 0  up -  *down 4.58  right 4.58  left -");
    assert_eq!(told[4], "episode 1, step 4, final score 7.00");
    assert_eq!(told[5..], Vec::from_iter(told[..5].iter().map(|line| line.replace("e 1", "e 2"))));
    assert_eq!(told, lines(&Hasty(source)));
}

#[test]
fn an_environment_with_no_picture_is_refused() {
    let mut definition = MdpDefinition::new(1, 2, 0.9);
    definition.transitions.extend([0, 1].map(|action| Transition::new(0, action, 0, 1.0).ending()));
    let source = Mdp::new(definition).unwrap().into_source().unwrap();
    let agent = Agent::new(source.clone(), &Options::new()).unwrap();
    let error =
        Playback::new(agent.policy().unwrap(), &*source, 0).unwrap().advance().err().unwrap();
    assert!(matches!(error, Error::Input(message) if message.contains("draws no picture")));
}

#[test]
fn a_screen_fits_any_terminal() {
    let (policy, source) = solved_grid();
    let mut playback = Playback::new(&policy, &*source, 0).unwrap();
    let moment = playback.advance().unwrap();
    for (rows, columns) in [(22, 80), (60, 200), (60, 45), (1, 80), (5, 4)] {
        let lines = screen(moment, rows, columns, Colours::Indexed);
        let fits = |line: &String| console::measure_text_width(line) < columns;
        assert!(lines.len() <= rows && lines.iter().all(fits), "{rows} by {columns}");
    }
    let lines = screen(moment, 22, 80, Colours::Full).concat();
    assert!(lines.contains("> down") && lines.contains("38;2;47;111;214"), "the player is blue");
}

#[test]
fn resizing_averages_or_repeats() {
    let frame = Frame { width: 2, height: 2, rgb: vec![0, 0, 0, 8, 0, 0, 0, 4, 0, 0, 0, 200] };
    assert_eq!(resize(&frame, 1, 1).rgb, [2, 1, 50]);
    assert_eq!(resize(&frame, 4, 2).rgb[..12], [0, 0, 0, 0, 0, 0, 8, 0, 0, 8, 0, 0]);
}
