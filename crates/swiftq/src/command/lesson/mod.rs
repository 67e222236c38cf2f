//! The lessons: each is an experiment on the public library, and a page about what it found.
//!
//! Their fixed words explain ideas. Anything that says how a run went is computed from it.

mod double_dqn;
mod exploration;
mod lab;
mod network;
mod overestimation;
mod pixels;
mod q_table;
mod replay;
mod results;
mod target_network;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use lab::Lab;

use crate::Result;
use crate::command::report::page::Page;
use crate::error::{refuse, suggestion};

pub(crate) struct Lesson {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    /// How many seeds it takes, unless the user says.
    pub(crate) seeds: u64,
    teach: fn(&Lab, &mut Page) -> Result<()>,
}

/// In the order in which they build on each other.
pub(crate) const LESSONS: [Lesson; 8] = [
    q_table::LESSON,
    exploration::LESSON,
    network::LESSON,
    replay::LESSON,
    target_network::LESSON,
    overestimation::LESSON,
    double_dqn::LESSON,
    pixels::LESSON,
];

impl Lesson {
    pub(crate) fn find(name: &str) -> Result<&'static Self> {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        let Some(lesson) = LESSONS.iter().find(|lesson| lesson.name == wanted) else {
            let nearest = suggestion(name, LESSONS.iter().map(|lesson| lesson.name));
            refuse!("there is no lesson `{name}`{nearest}; `swiftq lesson` lists them")
        };
        Ok(lesson)
    }

    pub(crate) fn run(&self, lab: &Lab) -> Result<Page> {
        let (first, last) = (lab.seeds.start, lab.seeds.end - 1);
        let mut page = Page::new(
            self.title,
            format!(
                "Seeds {first} to {last}. Brackets and bands are 95% bootstrap intervals over them."
            ),
        );
        (self.teach)(lab, &mut page)?;
        Ok(page)
    }
}
