//! What the user can do with training.

use super::{Form, TrainingRun};
use crate::config::{Options, Task};
use crate::language::t;
use crate::page::outbox::Purpose;
use crate::page::{Input, Origin, Panel, Place, ReadAs, State, Tab};
use crate::train::Experiment;
use crate::worker::requests::{Key, Request, TrainingForm};

#[derive(Debug, Clone, PartialEq)]
pub enum TrainingAction {
    SetTask(Task),
    /// A field of the form, by its name in JSON.
    SetField(String, String),
    /// Empties the form, but for the passage to learn from.
    ClearFields,
    Command(TrainingCommand),
    SingleStep,
    /// Takes an experiment's settings, with or without its cure, and starts it.
    Experiment {
        experiment: Experiment,
        cured: bool,
    },
    /// Gives the user's own settings back.
    EndExperiment,
    Reset,
    /// Shows the weights of an earlier step, or the last ones.
    Replay(Option<usize>),
    AnotherExample,
    ShowTrained,
    /// Goes to the Training panel under Build.
    OpenPanel,
}

/// What the panel's main button does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TrainingCommand {
    Start,
    /// Starts, though there is a run that this replaces.
    Replace,
    Pause,
    Resume,
    More,
}

const MORE_STEPS: usize = 100;

impl TrainingCommand {
    pub fn label(self) -> &'static str {
        match self {
            Self::Start => t("Start"),
            Self::Replace => t("Discard it and start again"),
            Self::Pause => t("Pause"),
            Self::Resume => t("Resume"),
            Self::More => t("100 more steps"),
        }
    }
}

impl State {
    pub fn is_training(&self) -> bool {
        self.outbox.any_pending(|purpose| matches!(purpose, Purpose::Train(_)))
    }

    /// The steps done and the steps to reach, while training is under way.
    pub fn training_steps(&self) -> Option<[usize; 2]> {
        let training = &self.tabs.build.training;
        let progress = training.starting.as_ref().or(training.run.as_ref())?.progress();
        let goal = self.link_in_training().map_or(progress.planned, |link| link.training.steps);
        self.is_training().then_some([progress.done, goal])
    }

    /// The run in view, if it can take more steps.
    fn resumable(&self) -> Option<&TrainingRun> {
        self.tabs.trained().filter(|run| run.is_live && !run.has_diverged() && !self.is_training())
    }

    pub fn training_command(&self) -> TrainingCommand {
        match self.resumable() {
            _ if self.is_training() => TrainingCommand::Pause,
            Some(run) if run.progress().finished => TrainingCommand::More,
            Some(_) => TrainingCommand::Resume,
            None if self.tabs.build.training.run.is_some() => TrainingCommand::Replace,
            None => TrainingCommand::Start,
        }
    }

    pub fn can_step(&self) -> bool {
        !matches!(self.training_command(), TrainingCommand::Pause | TrainingCommand::Replace)
    }

    pub(in crate::page) fn apply_training(&mut self, action: TrainingAction) {
        let build = &mut self.tabs.build;
        match action {
            TrainingAction::SetTask(task) => {
                build.end_experiment();
                build.training.form.task = task;
                self.pause_training();
            }
            TrainingAction::SetField(name, text) => _ = build.training.form.fields.insert(name, text),
            TrainingAction::ClearFields => build.training.form.fields.retain(|name, _| name == "text"),
            TrainingAction::OpenPanel => {
                build.work.selection.panel = Panel::Training;
                self.tabs.chosen = Tab::Build;
            }
            TrainingAction::ShowTrained => build.show_trained(),
            TrainingAction::Command(TrainingCommand::Start | TrainingCommand::Replace) => self.start_training(None),
            TrainingAction::Command(TrainingCommand::Pause) => self.pause_training(),
            TrainingAction::Command(TrainingCommand::Resume) => self.resume_training(None),
            TrainingAction::Command(TrainingCommand::More) => self.resume_training(Some(MORE_STEPS)),
            TrainingAction::SingleStep => match self.training_command() {
                TrainingCommand::Start => self.start_training(Some(1)),
                _ => self.resume_training(Some(1)),
            },
            TrainingAction::Experiment { experiment, cured } => {
                build.take_experiment(experiment, cured);
                self.start_training(None);
            }
            TrainingAction::EndExperiment => {
                build.end_experiment();
                self.pause_training();
            }
            TrainingAction::Reset => self.reset_training(),
            TrainingAction::Replay(step) => {
                if let Some(run) = build.training.run.as_mut().filter(|run| run.is_live) {
                    run.replay = step.filter(|&step| step < run.record.progress.done);
                    self.pause_training();
                }
            }
            TrainingAction::AnotherExample => self.another_example(),
        }
    }

    /// Whether a run has been asked for, and its first step has not come.
    pub(in crate::page) fn is_about_to_train(&self) -> bool {
        self.tabs.build.training.starting.is_some() && self.is_training()
    }

    /// Shows the model untrained, and keeps its run.
    pub(in crate::page) fn set_training_aside(&mut self) {
        self.pause_training();
        let build = &mut self.tabs.build;
        build.training.abandon_start();
        let is_in_view = build.trained().is_some();
        if let Some(run) = &mut build.training.run {
            run.set_aside |= is_in_view;
        }
    }

    /// Shows the model trained, and does whatever training that still takes.
    pub(in crate::page) fn train_or_show(&mut self) {
        if self.is_about_to_train() {
            return;
        }
        if self.tabs.build.run_of_controls().is_none() {
            return self.begin_training(None);
        }
        if let Some(run) = &mut self.tabs.build.training.run {
            run.set_aside = false;
        }
        if self.training_command() == TrainingCommand::Resume {
            self.resume_training(None);
        }
    }

    pub(in crate::page) fn start_training(&mut self, steps: Option<usize>) {
        self.tabs.build.work.selection.panel = Panel::Training;
        self.begin_training(steps);
    }

    /// Trains the model that Build's controls describe, for some steps or to the end.
    pub(super) fn begin_training(&mut self, steps: Option<usize>) {
        self.pause_training();
        self.dismiss(Place::Training);
        self.tabs.chosen = Tab::Build;
        let build = &mut self.tabs.build;
        let experiment = build.experiment();
        let masks = build.work.masks.clone();
        let attention = match masks.attention() {
            Ok(attention) => attention,
            Err(message) => return self.report(Place::Training, message),
        };

        let Form { task, fields } = build.training.form.clone();
        let model = Options { causal: Some(masks.causal), attention: Some(attention), ..build.design.options() };
        let key = self.assets.create(Origin::Training, ReadAs::Files(None));
        build.training.starting = Some(TrainingRun {
            key,
            design: build.design.clone(),
            masks,
            task,
            fields: Some(fields.clone()),
            experiment,
            input: Input::default(),
            example: None,
            set_aside: false,
            kept: None,
            is_live: true,
            record: Default::default(),
            replay: None,
            follows_best_head: true,
            link: None,
            caption_of_example: None,
            asked_to_keep: None,
        });
        let form = Some(Box::new(TrainingForm { model, task, fields }));
        self.outbox.send(Purpose::Train(key), Request::Train { key, form, steps });
    }

    fn resume_training(&mut self, steps: Option<usize>) {
        let Some(key) = self.resumable().map(|run| run.key) else { return };
        self.dismiss(Place::Training);
        self.outbox.withdraw(|purpose| purpose == Purpose::KeepTrained(key));
        if let Some(run) = &mut self.tabs.build.training.run {
            run.replay = None;
            run.asked_to_keep = None;
        }
        self.outbox.send(Purpose::Train(key), Request::Train { key, form: None, steps });
    }

    /// Asks for no steps, which brings the findings in the present language. Those of a run under way follow anyway.
    pub(in crate::page) fn reword_training(&mut self) {
        let is_training = self.is_training();
        let Some(run) = self.tabs.build.training.run.as_mut().filter(|run| run.is_live && !is_training) else { return };
        run.asked_to_keep = None;
        self.outbox.send(Purpose::Train(run.key), Request::Train { key: run.key, form: None, steps: Some(0) });
    }

    pub(in crate::page) fn pause_training(&mut self) {
        self.outbox.cancel(|purpose| matches!(purpose, Purpose::Train(_)));
    }

    fn reset_training(&mut self) {
        self.pause_training();
        self.abandon_example(Tab::Build);
        self.dismiss(Place::Training);
        let build = &mut self.tabs.build;
        build.training.run = None;
        build.training.starting = None;
        build.work.interventions.silenced.clear();
        build.end_experiment();
    }

    pub(super) fn another_example(&mut self) {
        let last = self.tabs.build.training.run.as_ref().and_then(|run| run.example);
        self.show_example(last.map_or(0, |last| last.wrapping_add(1)), None);
    }

    pub(super) fn show_example(&mut self, index: usize, caption: Option<String>) {
        let Some(run) = self.tabs.build.training.run.as_mut() else { return };
        let Some(key) = run.source().key() else { return };
        run.example = Some(index);
        run.caption_of_example = caption;
        if self.require(key) {
            self.ask_for_example(Tab::Build, key, index);
        }
    }

    pub(in crate::page) fn ask_for_example(&mut self, tab: Tab, key: Key, index: usize) {
        self.abandon_example(tab);
        self.outbox.send(Purpose::Example(tab, key), Request::Example { key, index });
    }

    /// The selection stops following the best head once the user picks one.
    pub(in crate::page) fn stop_following(&mut self) {
        if self.tabs.in_view() == Tab::Build
            && let Some(run) = &mut self.tabs.build.training.run
        {
            run.follows_best_head = false;
        }
    }
}
