//! Works out Steps and Sweep for the trace that the page is showing, and keeps what the next question can use again.

use super::Clock;
use super::current::Current;
use super::requests::{Drawing, Export};
use super::store::Store;
use super::sweep::{Sweeping, point_of};
use crate::error::Result;
use crate::figure::arcs::Sentences;
use crate::figure::palette::{Colours, Scale};
use crate::figure::{FigureSpec, Zoom};
use crate::formats::File;
use crate::lesson::steps::{Replay, Steps, StepsSpec};
use crate::lesson::sweep::SweepSpec;
use crate::lesson::{Lesson, Node};

/// The steps of a run this quick are worked out at once, or they would never catch up with a dragged slider.
const QUICK_MILLISECONDS: f64 = 50.0;
/// How often a sweep shows how far it has come.
const PROGRESS_MILLISECONDS: f64 = 120.0;

#[derive(Default)]
pub struct Lessons {
    /// With the id of the run that it is of.
    replay: Option<(u32, Replay)>,
    sweeping: Option<Sweeping>,
}

pub struct LessonJob {
    pub id: u32,
    pub run: u32,
    lesson: Lesson,
    /// When it last showed its progress.
    told: Option<f64>,
}

pub enum LessonProgress {
    Working,
    /// There is something to show already.
    Partly(Node),
    Done(Node),
}

impl LessonJob {
    pub fn new(id: u32, run: u32, lesson: Lesson) -> Self {
        Self { id, run, lesson, told: None }
    }
}

impl Lessons {
    /// Frees what belongs to one trace. A sweep's finished runs may serve the next too.
    pub fn forget_trace(&mut self) {
        self.replay = None;
        self.sweeping.iter_mut().for_each(Sweeping::pause);
    }

    /// Does one piece of a job. If the view does not apply, what it shows says why.
    pub fn advance(&mut self, job: &mut LessonJob, current: &Current, store: &Store, clock: Clock) -> LessonProgress {
        let advanced = match job.lesson.clone() {
            Lesson::Steps(spec) => self.advance_steps(&spec, current),
            Lesson::Sweep(spec) => self.advance_sweep(&spec, &mut job.told, current, store, clock),
        };
        advanced.unwrap_or_else(|error| LessonProgress::Done(Node::notice(error.to_string())))
    }

    fn replay(&mut self, current: &Current) -> &mut Replay {
        self.replay.take_if(|(run, _)| *run != current.id);
        &mut self.replay.get_or_insert_with(|| (current.id, Replay::default())).1
    }

    fn advance_steps(&mut self, spec: &StepsSpec, current: &Current) -> Result<LessonProgress> {
        let is_quick = current.traced.milliseconds < QUICK_MILLISECONDS;
        if !is_quick && self.replay(current).advance(current.trace(), spec.layer)? {
            return Ok(LessonProgress::Working);
        }
        Ok(LessonProgress::Done(self.steps(spec, current)?.to_node()))
    }

    fn steps(&mut self, spec: &StepsSpec, current: &Current) -> Result<Steps> {
        let replay = self.replay(current);
        replay.finish(current.trace(), spec.layer)?;
        let options = current.traced.subject.run().map(|run| run.options.clone());
        Steps::new(current.trace(), replay, &options.unwrap_or_default(), spec)
    }

    fn sweeping(&mut self, spec: &SweepSpec, current: &Current) -> Result<&mut Sweeping> {
        let sweeping = Sweeping::start(&current.traced.subject, spec, self.sweeping.take())?;
        Ok(self.sweeping.insert(sweeping))
    }

    fn advance_sweep(
        &mut self,
        spec: &SweepSpec,
        told: &mut Option<f64>,
        current: &Current,
        store: &Store,
        clock: Clock,
    ) -> Result<LessonProgress> {
        let sweeping = self.sweeping(spec, current)?;
        let runs_before = sweeping.sweep.runs.len();
        let has_more = sweeping.advance(store);
        let view = || sweeping.sweep.to_node(point_of(&current.traced.subject, spec));
        if !has_more {
            return Ok(LessonProgress::Done(view()));
        }
        let has_news = sweeping.sweep.runs.len() > runs_before;
        if told.is_some_and(|told| !has_news || clock() - told < PROGRESS_MILLISECONDS) {
            return Ok(LessonProgress::Working);
        }
        *told = Some(clock());
        Ok(LessonProgress::Partly(view()))
    }

    /// An SVG if there is a caption for it, and else a CSV file. A sweep is exported as far as it has come.
    pub fn export(&mut self, lesson: &Lesson, caption: Option<&str>, current: &Current) -> Result<File> {
        let extension = if caption.is_some() { "svg" } else { "csv" };
        match lesson {
            Lesson::Sweep(spec) => {
                let sweep = &self.sweeping(spec, current)?.sweep;
                let bytes = caption.map_or_else(|| sweep.to_csv(), |caption| sweep.to_svg(caption).into_bytes());
                Ok(File::new(format!("sweep-{}-{}.{extension}", spec.axis, spec.bug), bytes))
            }
            Lesson::Steps(spec) => {
                let steps = self.steps(spec, current)?;
                if steps.exports_query_table() {
                    return current.export(&query_table(spec, caption));
                }
                let StepsSpec { layer, head, query, .. } = spec;
                let name = format!("layer-{layer}-head-{head}-query-{query}-{}.{extension}", steps.open().id);
                let bytes = caption.map_or_else(|| steps.to_csv(), |caption| steps.to_svg(caption).into_bytes());
                Ok(File::new(current.with_site(name), bytes))
            }
        }
    }
}

fn query_table(spec: &StepsSpec, caption: Option<&str>) -> Export {
    let figure = FigureSpec { item: spec.item, ..FigureSpec::of_head(spec.layer, spec.head) };
    let drawing = Drawing::Query(figure, spec.query);
    match caption {
        Some(caption) => Export::Svg {
            drawing,
            scale: Scale::Head,
            colours: Colours::Standard,
            zoom: Zoom::default(),
            sentences: Sentences::All,
            caption: caption.into(),
        },
        None => Export::Csv(drawing),
    }
}
