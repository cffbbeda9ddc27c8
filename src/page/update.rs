//! The one way to change the state.

use super::outbox::Purpose;
use super::{Action, Effect, Place, State};
use crate::language::t;
use crate::worker::events::{Outcome, Reply};

/// Applies an action, and returns what the browser must now do.
pub fn update(state: &mut State, action: Action) -> Vec<Effect> {
    let before = state.before(&action);
    state.apply(action);
    if let Some(before) = before {
        state.shelve_what_is_gone(before);
    }
    // Each of these compares what is wanted with what was asked for, so no action need know what it makes stale.
    state.sync_weights();
    state.sync_hub();
    state.sync_training();
    state.sync_exports();
    state.sync_run();
    state.sync_stand_in();
    state.sync_details();
    state.sync_ranking();
    state.sync_known();
    state.sync_assets();
    state.sync_address();
    state.outbox.take_effects()
}

impl State {
    fn apply(&mut self, action: Action) {
        match action {
            Action::Start { saved, shared, fragment, reloaded } => self.start(saved, shared, &fragment, reloaded),
            Action::FollowLink(fragment) => self.follow_link(&fragment),
            Action::SwitchTab(tab) => {
                self.tabs.chosen = tab;
                self.runs.awaits_first_check = false;
            }

            Action::SetDesign(design) => self.tabs.build.set_design(design),
            Action::SetWidth(d_model) => self.tabs.build.set_width(d_model),
            Action::SetHeads(heads) => self.tabs.build.set_heads(heads),
            Action::SetPreset(preset) => self.tabs.build.set_preset(preset),
            Action::SetStage(stage) => self.set_stage(stage),
            Action::Training(action) => self.apply_training(action),

            Action::ChooseModel(name) => self.choose_model(&name),
            Action::TryModel(name) => self.try_model(&name),
            Action::AcceptOffer => self.accept_offer(),
            Action::CancelDownload => self.tabs.pretrained.choice = None,
            Action::SetEndpoint(endpoint) => self.endpoint = endpoint,
            Action::OpenModel(address) => self.open_model(address),
            Action::RemoveCached(address) => self.list_cached(Some(address)),

            Action::AddFiles { key, origin, kind } => self.add_files(key, origin, kind),
            Action::OpenSample { path, mask } => self.open_sample(path, mask),
            Action::RemoveFile(kind) => self.tabs.files.remove(kind),
            Action::AnswerWeights(answers) => self.tabs.files.answer_weights(answers),
            Action::AnswerAttention(answers) => self.tabs.files.answer_attention(answers),
            Action::DecideFile(kind) => self.tabs.files.decide(kind),
            Action::SetCausal(causal) => self.tabs.files.choose_causal(causal),
            Action::PreferModel(is_preferred) => self.tabs.files.prefers_model = is_preferred,
            Action::Check(is_wanted) => self.tabs.files.set_checking(is_wanted),

            Action::SetInput(input) => self.set_input(input),
            Action::AddMedia { key, origin, kind } => self.add_media(key, origin, kind),
            Action::UseSampleMedia => self.use_sample_media(),
            Action::UseSample(sample) => self.use_sample(&sample),
            Action::SetMasks(masks) => self.tabs.work_mut().masks = masks,
            Action::Plant { bug, layer } => self.tabs.work_mut().interventions.plant(bug, layer),
            Action::ToggleSilence(head) => self.toggle_silence(head),
            Action::RestoreHeads => self.tabs.work_mut().interventions.restore_heads(),
            Action::Select(selection) => self.select(selection),
            Action::SelectHead(head) => self.select_head(head),
            Action::GoTo(finding) => self.go_to(&finding),
            Action::GoToSpot(spot) => self.go_to_spot(spot),
            Action::SetZoom(zoom) => self.tabs.work_mut().zoom = zoom,
            Action::Arrange(arrangement) => self.tabs.work_mut().arrangement = arrangement,
            Action::CompareWith(reference) => self.tabs.work_mut().reference = reference,
            Action::Choose(choice) => self.choose(choice),
            Action::SetSweepBug(bug) => self.set_sweep_bug(bug),

            Action::Pin => self.pin_shown(),
            Action::Unpin => self.unpin(),
            Action::Rank(by) => self.start_ranking(by),
            Action::ForgetRanking => self.forget_ranking(),
            Action::StopRanking => self.stop_ranking(),
            Action::MeasureGradients => self.measure_gradients(),
            Action::Export(format) => self.export(format),
            Action::SetCaptions(has_captions) => self.has_captions = has_captions,

            Action::Tour(Some(stop)) => self.go_to_stop(stop),
            Action::Tour(None) => self.end_tour(),
            Action::BringBack(id) => self.bring_back(id),
            Action::DeleteShelved(id) => _ = self.take_from_shelf(id),
            Action::DismissShelfNews => self.dismiss_shelf_news(),
            Action::ClearStorage => self.clear_storage(),
            Action::Dismiss(place) => self.dismiss(place),

            Action::Reply(reply) => self.receive(reply),
            Action::Kept { key, kept } => self.assets.set_kept(key, kept),
            Action::Report(place, message) => self.report(place, message),
            Action::EngineReady { name, threads } => self.engine = Some((name, threads)),
            Action::EngineRestarted => self.recover(),
            Action::LanguageChanged => {
                self.runs.ask_again();
                self.reword_training();
            }
        }
    }

    fn receive(&mut self, reply: Reply) {
        let is_last = !matches!(reply.outcome, Outcome::Progress(_));
        // The answer to a request that was withdrawn has no purpose any more.
        let Some(purpose) = self.outbox.purpose(reply.id, is_last) else { return };
        match purpose {
            Purpose::Run => self.on_run(reply),
            Purpose::Load(key) => self.on_load(key, reply),
            Purpose::Describe(key) => self.on_weights_described(key, reply),
            Purpose::ListCached => self.on_cached(reply),
            Purpose::Train(key) => self.on_training(key, reply),
            Purpose::Example(tab, key) => self.on_example(tab, key, reply),
            Purpose::KeepTrained(key) => self.on_trained_weights(key, reply),
            Purpose::PinTrained => self.on_pinned_weights(reply),
            Purpose::Detail(detail) => self.on_detail(detail, reply),
            Purpose::Rank => self.on_ranking(reply),
            Purpose::Export => self.on_export(reply),
        }
    }

    /// Forgets all that the old engine held or was asked. What is needed is then loaded again, as after a reload.
    fn recover(&mut self) {
        self.outbox.forget_all();
        self.runs.forget_requests();
        self.details.forget_requests();
        self.assets.forget_engine();
        let loss = self.end_live_training().unwrap_or_default();
        let message = t!("The engine stopped, and was started again with your settings. {loss}", loss);
        self.report(Place::Engine, message.trim_end());
    }
}
