//! Seeded random walks through the page, with the engine's answers delayed and reordered.
//!
//! `WALK=17 cargo test --test page walks` repeats one walk, and `WALKS=20000` takes more of them.

use attnscope::internal::figure::{Measure, Pool};
use attnscope::internal::train::Experiment;
use attnscope::internal::worker::requests::{FileKind, Key};
use attnscope::{Options, SiteKind, Task};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use strum::VariantArray;

use super::invariants::*;
use super::*;
use attnscope::internal::lesson::sweep::Axis;

const ACTIONS: usize = 14;
const DROPS: [&[&str]; 12] = [
    &["families/bert/config.json", "families/bert/model.safetensors", "attention/cut_short.npy"],
    &["reports/nan_in_cross.pt"],
    &["reports/swin_stages.pt"],
    &["attention/nan_row.npy"],
    &["attention/batch_layers.npy"],
    &["attention/cut_short.npy"],
    &["encoders/post_relu.safetensors"],
    &["views/vectors.npy"],
    &["tutorial/input.pt"],
    &["tutorial/weights_1.pt", "tutorial/input.pt", "tutorial/merge-in-the-only-layer.pt"],
    &["encoders/post_relu.safetensors", "views/vectors.npy", "views/no-scale.npy"],
    &["families/bert/config.json", "families/bert/model.safetensors"],
];

/// A walk that is repeated alone says what it does.
fn log(line: std::fmt::Arguments) {
    if std::env::var_os("WALK").is_some() {
        println!("{line}");
    }
}

struct Walk {
    random: ChaCha8Rng,
    browser: Browser,
    /// The links that it has passed, to paste one later.
    links: Vec<String>,
    /// The model that was chosen last, while nothing else has had a say in which is loaded.
    chosen_model: Option<&'static str>,
    /// Likewise the attention file that was dropped last.
    dropped_attention: Option<&'static str>,
    /// Another tab of the same browser, once one has been opened.
    other: Option<Browser>,
    /// All that the user has had in either, while nothing has happened that may cost some of it.
    work: Vec<Key>,
}

impl Walk {
    fn new(seed: u64) -> Self {
        let mut browser = Browser::open(SMALL);
        browser.disk.is_full = seed % 10 == 9;
        browser.send(training_field("steps", "4"));
        browser.send(training_field("batch", "2"));
        let random = ChaCha8Rng::seed_from_u64(seed);
        Self {
            random,
            browser,
            links: vec![SMALL.into()],
            chosen_model: None,
            dropped_attention: None,
            other: None,
            work: Vec::new(),
        }
    }

    fn below(&mut self, count: usize) -> usize {
        self.random.random_range(0..count)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn forget_last_choices(&mut self) {
        self.chosen_model = None;
        self.dropped_attention = None;
    }

    /// Does one thing that the page offers now.
    fn take_step(&mut self) {
        let action = match self.below(100) {
            0..10 => Action::SwitchTab(self.pick(Tab::VARIANTS)),
            10..16 => self.design_action(),
            16..28 => self.training_action(),
            28..38 => self.model_action(),
            38..50 => self.files_action(),
            50..61 => self.input_action(),
            61..76 => self.intervention(),
            76..89 => self.view_action(),
            89..91 if self.browser.state.shelf().count() > 0 => {
                self.forget_last_choices();
                let ids: Vec<Key> = self.browser.state.shelf().map(|entry| entry.id).collect();
                Action::BringBack(self.pick(&ids))
            }
            _ => return self.navigate(),
        };
        log(format_args!("{action:?}"));
        self.browser.send(action);
    }

    fn navigate(&mut self) {
        let choice = self.below(12);
        let link = self.pick(&self.links.clone());
        log(format_args!("navigation {choice}: {link} {:?}", self.browser.history));
        if choice > 0 {
            self.forget_last_choices();
        } else if self.browser.disk.is_full {
            // A model that the cache could not take goes with the engine, and is offered again.
            self.chosen_model = None;
        }
        // Weights that were not written yet go with the engine, and the page says so.
        if matches!(choice, 0..=2) && !self.browser.is_idle() {
            self.work.clear();
        }
        match choice {
            0 => self.browser.crash_engine(),
            1 => self.browser.reload(),
            2 => {
                let fragment = self.pick(&["", &link]);
                self.browser.reopen(fragment);
            }
            3 => self.browser.paste_link(&link),
            4 | 5 => self.browser.back(),
            6 => self.browser.forward(),
            7..10 => self.go_to_other_tab(),
            _ => {
                let next = self.browser.state.tour_stop().map_or(Some(TourStop::Untrained), TourStop::next);
                self.browser.send(Action::Tour(next));
            }
        }
    }

    fn go_to_other_tab(&mut self) {
        self.come_to_rest();
        let mut other = self.other.take().unwrap_or_else(|| self.browser.open_another_tab());
        self.browser.hand_over(&mut other);
        self.other = Some(std::mem::replace(&mut self.browser, other));
    }

    fn note_work(&mut self) {
        if self.browser.state.tour_stop().is_none() && !self.browser.disk.is_full {
            self.work.extend(work_in_use(&self.browser.state));
        }
    }

    /// Some of a drop's files arrive cut off.
    fn damaged_at_times(&mut self, path: &str) -> File {
        let mut file = fixture(path);
        if self.below(12) == 0 {
            file = File::new(&file.name, file.bytes[..file.bytes.len() / 2].to_vec());
            self.dropped_attention = None;
        }
        file
    }

    fn design_action(&mut self) -> Action {
        let design = self.browser.state.tabs.build.design.clone();
        match self.below(5) {
            _ if self.browser.state.tabs.chosen != Tab::Build => Action::SwitchTab(Tab::Build),
            0 => Action::SetWidth(self.pick(&[8, 12, 16])),
            1 => Action::SetHeads(self.pick(&[1, 2, 3])),
            2 => Action::SetDesign(Design { layers: self.pick(&[1, 2, 3, 9999]), ..design }),
            3 => Action::SetDesign(Design { dropout: self.pick(&[0.0, 2.0]), ..design }),
            _ => Action::SetDesign(Design { seed: self.below(3), ..design }),
        }
    }

    fn training_action(&mut self) -> Action {
        let state = &self.browser.state;
        let main_command = state.training_command();
        let can_step = state.can_step();
        let has_run = state.tabs.trained().is_some();
        if state.tabs.in_view() != Tab::Build {
            return Action::Training(TrainingAction::OpenPanel);
        }
        Action::Training(match self.below(24) {
            0..3 => TrainingAction::SetTask(self.pick(&[Task::Reverse, Task::Sort, Task::Fusion])),
            3..5 => TrainingAction::Reset,
            5..8 if has_run => TrainingAction::Replay(self.pick(&[None, Some(0), Some(2)])),
            8..10 if has_run => TrainingAction::AnotherExample,
            10..12 => TrainingAction::ShowTrained,
            12..15 if can_step => TrainingAction::SingleStep,
            15 => TrainingAction::SetField("learningRate".into(), self.pick(&["", "-1", "1e30"]).into()),
            16 => TrainingAction::Experiment { experiment: Experiment::RateTooHigh, cured: false },
            17..19 => return Action::SetStage(self.pick(Stage::VARIANTS)),
            _ => TrainingAction::Command(main_command),
        })
    }

    fn model_action(&mut self) -> Action {
        match self.below(8) {
            0 => {
                self.chosen_model = None;
                Action::CancelDownload
            }
            1 if self.browser.state.offer().is_some() => Action::AcceptOffer,
            2 => {
                self.chosen_model = None;
                Action::ChooseModel("nobody/nothing".into())
            }
            _ => {
                let name = self.pick(&[BERT, GPT2]);
                self.chosen_model = Some(name);
                Action::ChooseModel(name.into())
            }
        }
    }

    fn files_action(&mut self) -> Action {
        let files = self.browser.state.tabs.files.clone();
        let is_open = self.browser.state.tabs.chosen == Tab::Files;
        match self.below(13) {
            0 if is_open => {
                self.dropped_attention = None;
                Action::RemoveFile(self.pick(FileKind::ALL))
            }
            1..5 if is_open && files.weights.as_ref().is_some_and(|weights| weights.opened.needs_heads) => {
                let options = Options { heads: self.pick(&[None, Some(2), Some(4), Some(4)]), ..Options::default() };
                Action::AnswerWeights(WeightAnswers { options, ..WeightAnswers::default() })
            }
            5 if is_open && files.attention.is_some() => {
                let lengths = self.pick(&["", "1 1 1 1 1 1 1 1 0 0", "1 0", "7", "yes"]).into();
                Action::SetInput(Input { lengths, ..files.work.input })
            }
            6 if is_open => Action::PreferModel(!files.prefers_model),
            7 if is_open && files.attention.is_some() => Action::SetCausal(self.pick(&[None, Some(true), Some(false)])),
            8 if is_open && files.can_check() => Action::Check(self.pick(&[true, false])),
            _ => {
                let paths = self.pick(&DROPS);
                if self.browser.state.tour_stop().is_some() {
                    // A drop ends the tour, which gives back the model from before it.
                    self.chosen_model = None;
                }
                let last = paths[paths.len() - 1];
                if !["cut_short", "input", "vectors", "safetensors"].iter().any(|other| last.contains(other)) {
                    self.dropped_attention = Some(last);
                }
                if paths.len() > 1 && last.contains("cut_short") {
                    self.dropped_attention = None;
                }
                let files = paths.iter().map(|path| self.damaged_at_times(path)).collect();
                self.browser.dropping(files)
            }
        }
    }

    fn input_action(&mut self) -> Action {
        let tabs = &self.browser.state.tabs;
        let mut input = tabs.input().clone();
        // A sound is 1,500 positions, which would take most of the time.
        let kinds: Vec<InputKind> = tabs.input_kinds().into_iter().filter(|&kind| kind != InputKind::Sound).collect();
        let has_input = self.browser.state.has_model_in_view();
        match self.below(9) {
            choice if choice == 0 || !has_input => {
                let shade = self.below(255) as u8;
                return self.browser.dropping_media(InputKind::Picture, shade);
            }
            1 | 2 => input.kind = self.pick(&kinds),
            3 => input.paired = !input.paired,
            4 => input.ids = self.pick(&["1 2 3", "3 1 4 1 5", "99999", "one"]).into(),
            5 => input.caption = self.pick(&["", "what is red"]).into(),
            6 => input.lengths = self.pick(&["", "5 3"]).into(),
            _ => input.text = self.pick(&["a b c", "3 1 4 1 5 9", "", "x & y = 你 #", "a b\nc"]).into(),
        }
        Action::SetInput(input)
    }

    fn intervention(&mut self) -> Action {
        let state = &self.browser.state;
        let mut masks = state.tabs.work().masks.clone();
        let patterns = state.tabs.patterns();
        let references = state.references();
        let has_model = state.has_model_in_view();
        match self.below(14) {
            0 | 1 => return Action::Pin,
            2 => return Action::Unpin,
            choice if choice == 3 || !has_model => return Action::CompareWith(self.pick(&references)),
            4..7 => {
                return Action::Plant { bug: Some(self.pick(Bug::ALL)), layer: self.pick(&[None, Some(0), Some(1)]) };
            }
            7 => return Action::Plant { bug: None, layer: None },
            8 | 9 => return Action::ToggleSilence((self.below(2), self.below(2))),
            10 => masks.padding = self.below(3),
            11 if !patterns.is_empty() => masks.pattern = self.pick(&patterns),
            12 => masks.global = self.pick(&["0", "1, 99", "first"]).into(),
            _ => masks.causal = !masks.causal,
        }
        Action::SetMasks(masks)
    }

    fn view_action(&mut self) -> Action {
        let mut selection = self.browser.state.tabs.work().selection.clone();
        let finding = self.browser.state.shown().and_then(|shown| shown.first_alarm());
        let nodes = self.browser.state.lesson().map(|lesson| lesson.all()).unwrap_or_default();
        let choices: Vec<_> = nodes.iter().filter_map(|node| node.choice.clone()).collect();
        match (self.below(16), finding) {
            (0, _) => return Action::SelectHead((self.below(3), self.below(3))),
            (1, _) => return Action::SetZoom(Zoom { factor: 2.0, x: 0.25, y: 0.75 }),
            (2, _) => {
                return Action::Arrange(Arrangement { sort: self.pick(Order::VARIANTS), ..Arrangement::default() });
            }
            (3, _) if !self.browser.state.tabs.shows_attention_file() => {
                return Action::Rank(self.pick(&[RankBy::Output, RankBy::Answer, RankBy::AllAnswers]));
            }
            (4, _) => return Action::Export(self.pick(&[SVG, Format::Png(Picture::LayerCharts), Format::Markdown])),
            (5, Some(finding)) => return Action::GoTo(Box::new(finding)),
            (6, _) => selection.panel = self.pick(Panel::VARIANTS),
            (7, _) => selection.item = self.below(3),
            (8, _) => selection.query = self.below(20),
            (9, _) => selection.pool = self.pick(Pool::ALL),
            (10, _) => selection.measure = self.pick(&[Measure::Attention, Measure::NormWeighted]),
            (11, _) => selection.hide_special = !selection.hide_special,
            (12, _) => selection.site = Some(self.pick(SiteKind::ALL)),
            (13, _) if !choices.is_empty() => return Action::Choose(choices[self.below(choices.len())].clone()),
            (14, _) if self.below(6) == 0 => selection.view = View::Sweep,
            _ => selection.view = self.pick(&[View::Heatmap, View::Arcs, View::Rollout, View::Steps]),
        }
        // A sweep is many runs, so it is rare here, and along the axis that has the smallest models.
        selection.sweep = Axis::Heads;
        Action::Select(selection)
    }

    /// Lets some of what is under way happen, in any order.
    fn let_time_pass(&mut self) {
        for _ in 0..self.pick(&[0, 1, 3, 8, 40]) {
            let before = self.browser.state.shown().map(|shown| shown.id);
            let choice = self.below(1000);
            match self.below(5) {
                0 => self.browser.finish_task(choice),
                1 | 2 => self.browser.deliver(choice),
                _ => self.browser.step_engine(),
            }
            let after = self.browser.state.shown().map(|shown| shown.id);
            assert!(after.is_none() || after >= before, "an earlier run replaced a later one");
            problems_are_in_sight(&self.browser);
        }
    }

    fn come_to_rest(&mut self) {
        self.let_time_pass();
        if self.browser.state.is_training() {
            self.browser.send(command(TrainingCommand::Pause));
        }
        for _ in 0..20_000 {
            if self.browser.is_idle() {
                return;
            }
            self.let_time_pass();
        }
        panic!("the page never comes to rest");
    }

    fn last_choices_have_won(&self) {
        let tabs = &self.browser.state.tabs;
        if let Some(name) = self.chosen_model {
            assert_eq!(tabs.pretrained.model.as_ref().unwrap().address.repository, name);
        }
        if let Some(path) = self.dropped_attention {
            assert!(path.ends_with(&tabs.files.attention.as_ref().unwrap().opened.name));
        }
    }
}

fn walk(seed: u64) {
    let mut walk = Walk::new(seed);
    for _ in 0..ACTIONS {
        walk.take_step();
        walk.let_time_pass();
        walk.note_work();
        walk.links.push(walk.browser.address().to_owned());
    }
    walk.come_to_rest();
    walk.last_choices_have_won();

    let browser = &mut walk.browser;
    controls_are_in_effect(browser);
    results_are_of_what_they_name(browser);
    link_leads_here(browser);
    exports_agree(browser);
    tabs_lose_nothing(browser);
    reload_restores(browser);
    // The other tab is closed by now.
    browser.has_company = false;
    browser.reopen("");
    if seed.is_multiple_of(2) && !browser.disk.was_cut_off {
        work_can_be_brought_back(browser, walk.work);
    }
    clearing_frees_everything(browser);
}

/// These models are so small that sharing their work would take longer than doing it.
fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    #[cfg(feature = "threads")]
    return rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work);
    #[cfg(not(feature = "threads"))]
    work()
}

#[test]
fn every_walk_keeps_every_invariant() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds = setting("WALK").map_or(0..setting("WALKS").unwrap_or(2000), |seed| seed..seed + 1);
    let failures = || seeds.filter(|&seed| std::panic::catch_unwind(|| walk(seed)).is_err()).take(20).collect();
    let failed: Vec<u64> = on_one_thread(failures);
    assert!(failed.is_empty(), "the walks with these seeds failed: {failed:?}");
}
