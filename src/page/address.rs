//! Keeps the address in step with the run that is shown, and follows it when it changes from outside.

use super::input::entries;
use super::link::{Fields, Link};
use super::{
    Design, Effect, HeadId, InputKind, Interventions, Place, ReadAs, Reference, State, Tab, TourStop, Workspace, Zoom,
};
use crate::language::t;
use crate::worker::{DEFAULT_ENDPOINT, HubAddress};

/// The tour's whole address. Its settings stay out of the history, where Back would make them the user's.
const TOUR: &str = "tour";

#[derive(Default)]
pub struct Address {
    /// The link that is in the address bar.
    published: Option<Link>,
    /// Whether the address bar has [`TOUR`] in place of that link.
    is_at_tour: bool,
    /// Whether a link was followed and its run has not come. The address must not go back to the old run meanwhile.
    is_settling: bool,
    /// Build's settings as a link left them.
    from_link: Option<Link>,
}

impl Address {
    pub fn is_settling(&self) -> bool {
        self.is_settling
    }
}

impl Fields {
    /// Whether Back should return from `self` to `earlier`: it does to another tab or another model.
    fn is_new_place_after(&self, earlier: &Self) -> bool {
        // A tab that had no model showed Build's, so Back passes over it.
        let has_other_model = !earlier.model.is_empty() && self.model != earlier.model;
        self.tab != earlier.tab || has_other_model || self.trained.is_some() != earlier.trained.is_some()
    }

    fn set_model(&mut self, address: &HubAddress) {
        self.model = address.name();
        if address.endpoint != DEFAULT_ENDPOINT {
            self.endpoint.clone_from(&address.endpoint);
        }
    }
}

/// "0.3,2.1"
fn spell_heads(heads: &[HeadId]) -> String {
    let names: Vec<String> = heads.iter().map(|(layer, head)| format!("{layer}.{head}")).collect();
    names.join(",")
}

fn read_heads(text: &str) -> Vec<HeadId> {
    let head = |entry: &str| {
        let (layer, head) = entry.split_once('.')?;
        Some((layer.parse().ok()?, head.parse().ok()?))
    };
    entries(text).filter_map(head).collect()
}

impl State {
    /// The part of the address after "#" that leads to what is on screen.
    pub fn fragment(&self) -> String {
        self.link().unwrap_or_else(|| self.link_of(self.tabs.in_view())).encode()
    }

    /// What is on screen and cannot travel with a link, a sentence for each.
    pub fn left_behind(&self) -> Vec<&'static str> {
        let Some(Link { fields, training, .. }) = self.link() else { return Vec::new() };
        let caveats = [
            (fields.files, t("Your files cannot travel with a link. Send them separately.")),
            (fields.media, t("Your picture or sound cannot travel with a link, so it opens on the sample.")),
            (
                fields.trained.filter(|_| training.task.is_none()),
                t("A link cannot train this model again, so it opens untrained. Download the model to send it."),
            ),
            (fields.pinned, t("The pinned run cannot travel with a link.")),
        ];
        caveats.into_iter().filter(|(key, _)| key.is_some()).map(|(_, caveat)| caveat).collect()
    }

    /// The link that was followed, while its model is on offer, on its way or in training.
    pub(super) fn awaited_link(&self) -> Option<&Link> {
        let of_download = self.tabs.pretrained.choice.as_ref().and_then(|choice| choice.link.as_deref());
        of_download.or(self.link_in_training())
    }

    /// The link to the run that is shown, or the one that is awaited.
    fn link(&self) -> Option<Link> {
        if let Some(link) = self.awaited_link().filter(|link| self.tabs.chosen == link.fields.tab) {
            return Some(link.clone());
        }
        let plan = &self.shown()?.plan;
        let work = self.tabs.work_of(plan.tab);
        let mut link = self.runs.shown_link.clone()?;
        // After a restart of the engine, an old run cannot be drawn in any other way than it is.
        if self.details.has_trace {
            link.selection = work.selection.clone();
        }
        link.selection.site = plan.target.site;
        link.selection.item = plan.target.item;
        link.zoom = if work.zoom.is_whole() { Zoom::default() } else { work.zoom };
        link.arrangement = work.arrangement;
        if plan.tab == self.tabs.in_view() {
            link.fields.tab = self.tabs.chosen;
        }
        Some(link)
    }

    /// The link to what a tab's controls describe.
    pub(super) fn link_of(&self, tab: Tab) -> Link {
        let work = self.tabs.work_of(tab);
        let trained = self.tabs.build.trained().filter(|_| tab == Tab::Build);
        let input = trained.map_or(&work.input, |run| &run.input);
        let compare = if tab == self.tabs.in_view() { self.reference() } else { work.reference };
        let picture = input.own_media().and_then(|key| self.assets.all.get(&key));
        let is_example = picture.is_some_and(|asset| matches!(asset.read_as, ReadAs::Pixels { .. }));
        let training = trained.map(|run| run.linked(is_example)).unwrap_or_default();
        let mut fields = Fields {
            tab,
            bug: work.interventions.bug,
            bug_layer: work.interventions.bug_layer,
            silenced: spell_heads(&work.interventions.silenced),
            silenced_decoder: spell_heads(&work.interventions.silenced_decoder),
            silenced_cross: spell_heads(&work.interventions.silenced_cross),
            compare,
            input: input.kind,
            text: input.text.clone(),
            lines: input.has_several_texts(),
            pair: input.paired.then(|| input.pair.clone()),
            caption: input.caption.clone(),
            target: input.target.clone(),
            ids: input.ids.clone(),
            batch: input.batch,
            tokens: input.tokens,
            lengths: input.lengths.clone(),
            trained: trained.map(|run| run.key),
            files: self.tabs.files.main_key().filter(|_| tab == Tab::Files),
            media: input.own_media().filter(|_| training.example.is_none()),
            pinned: self.pin.as_ref().map(|pin| pin.key).filter(|_| compare == Reference::Pinned),
            ..Fields::default()
        };
        if let Some(model) = self.tabs.pretrained.model.as_ref().filter(|_| tab == Tab::Pretrained) {
            fields.set_model(&model.address);
        }
        let design = match tab {
            Tab::Build => self.tabs.build.design.clone(),
            _ => Design { seed: input.seed, ..Design::default() },
        };
        let Workspace { masks, selection, zoom, arrangement, .. } = work;
        Link {
            fields,
            design,
            masks: masks.clone(),
            selection: selection.clone(),
            zoom: *zoom,
            arrangement: *arrangement,
            training,
        }
    }

    pub(super) fn sync_address(&mut self) {
        if self.drawn().map(|drawn| &drawn.drawing) == self.drawing().as_ref() {
            let selection = self.shown_work().selection.clone();
            if let Some(link) = &mut self.runs.shown_link {
                link.selection = selection;
            }
        }
        let was_at_tour = std::mem::replace(&mut self.address.is_at_tour, self.tour.is_some());
        if self.tour.is_some() {
            if !was_at_tour {
                self.outbox.push(Effect::Address { fragment: TOUR.to_owned(), push: true });
            }
            return;
        }
        self.address.is_settling |= was_at_tour;
        if self.address.is_settling && self.is_running() {
            return;
        }
        let was_settling = std::mem::take(&mut self.address.is_settling);
        let Some(link) = self.link() else { return };
        if !was_settling && self.address.published.as_ref() == Some(&link) {
            return;
        }
        let earlier = self.address.published.as_ref().filter(|_| !was_settling);
        let push = earlier.is_some_and(|earlier| link.fields.is_new_place_after(&earlier.fields));
        self.outbox.push(Effect::Address { fragment: link.encode(), push });
        self.address.published = Some(link);
    }

    pub(super) fn follow_link(&mut self, fragment: &str) {
        if fragment == TOUR {
            self.address.is_at_tour = true;
            return self.go_to_stop(TourStop::Untrained);
        }
        let leaves_tour = self.address.published.as_ref().is_some_and(|link| link.encode() == fragment);
        if self.tour.is_some() && leaves_tour {
            return self.end_tour();
        }
        let link = match Link::decode(fragment) {
            Ok(link) => link,
            Err(cause) => {
                let message = t!("This link could not be read, because {cause}. Its settings were not applied.", cause);
                return self.report(Place::Link, message);
            }
        };
        self.end_tour();
        self.dismiss(Place::Link);
        self.address.is_settling = true;
        self.tabs.pretrained.choice.take_if(|choice| choice.link.is_some());
        if self.link_in_training().is_some() {
            self.set_training_aside();
        }
        self.tabs.chosen = link.fields.tab;
        match link.fields.tab {
            Tab::Pretrained if !link.fields.model.is_empty() => self.follow_to_pretrained(link),
            Tab::Files if link.fields.files.is_some() => self.follow_to_files(&link),
            _ => self.follow_to_build(&link),
        }
    }

    pub(super) fn follow_to_pretrained(&mut self, link: Link) {
        let Fields { model, endpoint, .. } = &link.fields;
        let endpoint = if endpoint.is_empty() { &self.endpoint } else { endpoint };
        match HubAddress::parse(model, Some(endpoint), None) {
            Ok(address) => self.want_model(address, false, Some(Box::new(link))),
            Err(error) => self.report(Place::Link, t!("This link's model cannot be opened. {error}", error)),
        }
    }

    fn follow_to_files(&mut self, link: &Link) {
        let files = &self.tabs.files;
        let are_here = files.main_key() == link.fields.files;
        // With no files here, the link's settings wait for the ones that the user will drop.
        if are_here || files.keys().is_empty() {
            self.apply_workspace(link, Tab::Files);
            self.tabs.files.used = true;
            self.tabs.files.suit_input();
        }
        if !are_here {
            self.note_missing(t(
                "This link was made from files, which cannot travel with a link. Drop them here to see what it showed.",
            ));
        }
    }

    pub(super) fn follow_to_build(&mut self, link: &Link) {
        let build = &mut self.tabs.build;
        if build.design != link.design {
            build.end_experiment();
        }
        build.set_design(link.design.clone());
        build.work.masks = link.masks.clone();
        if let Some(run) = &mut build.training.run {
            run.set_aside = !run.is_that_of(link);
            if !run.set_aside {
                build.training.form.task = run.task;
            }
        }
        if build.trained().is_some() {
            self.apply_to_trained(link);
        } else if self.train_for_link(link) {
            return;
        } else {
            if link.fields.trained.is_some() {
                self.note_missing(
                    t("This link was made from a trained model, whose weights cannot travel with a link. This is that model untrained."),
                );
            }
            self.apply_workspace(link, Tab::Build);
        }
        let input = self.tabs.input_of_mut(Tab::Build);
        if input.kind == InputKind::File {
            input.kind = InputKind::Random;
        }
        // The link's tab had no model of its own. If it has one here, that is not what the link shows.
        if self.tabs.in_view() != Tab::Build {
            self.tabs.chosen = Tab::Build;
        }
        self.address.from_link = Some(self.link_of(Tab::Build));
    }

    /// Gives a tab the link's input, masks, interventions and view.
    pub(super) fn apply_workspace(&mut self, link: &Link, tab: Tab) {
        self.address.is_settling = true;
        self.abandon_media(tab);
        self.abandon_example(tab);
        let fields = &link.fields;
        let has_pin = fields.pinned.is_some() && fields.pinned == self.pin.as_ref().map(|pin| pin.key);
        let lacks_pin = fields.compare == Reference::Pinned && !has_pin;
        if lacks_pin {
            self.note_missing(t(
                "This link was made from a comparison with a pinned run, which cannot travel with a link.",
            ));
        }
        let media = fields.media.filter(|key| self.tabs.keys().contains(key));
        if media != fields.media {
            self.note_missing(t(
                "This link was made from a picture or a sound that cannot travel with a link. This is the sample.",
            ));
        }

        let work = self.tabs.work_of_mut(tab);
        work.masks = link.masks.clone();
        work.interventions = Interventions {
            bug: fields.bug,
            bug_layer: fields.bug_layer,
            silenced: read_heads(&fields.silenced),
            silenced_decoder: read_heads(&fields.silenced_decoder),
            silenced_cross: read_heads(&fields.silenced_cross),
        };
        work.reference = if lacks_pin { Reference::Nothing } else { fields.compare };
        work.selection = link.selection.clone();
        work.zoom = link.zoom;
        work.arrangement = link.arrangement;

        let input = self.tabs.input_of_mut(tab);
        input.kind = fields.input;
        input.text.clone_from(&fields.text);
        input.one_text = !fields.lines && input.lines().len() > 1;
        input.paired = fields.pair.is_some();
        if let Some(pair) = &fields.pair {
            input.pair.clone_from(pair);
        }
        input.caption.clone_from(&fields.caption);
        input.target.clone_from(&fields.target);
        input.ids.clone_from(&fields.ids);
        input.batch = fields.batch;
        input.tokens = fields.tokens;
        input.lengths.clone_from(&fields.lengths);
        input.seed = link.design.seed;
        input.set_media(media);
    }

    fn note_missing(&mut self, what: &str) {
        let notes = self.problems.entry(Place::Link).or_default();
        if !notes.is_empty() {
            notes.push(' ');
        }
        *notes += what;
    }

    /// If a visit's first run fails and its settings came from a link, the defaults are drawn in their place.
    /// Returns whether that was so.
    pub(super) fn give_up_link(&mut self, reason: &str) -> bool {
        let from_link = self.address.from_link.take();
        if self.shown().is_some() || self.tabs.in_view() != Tab::Build || from_link != Some(self.link_of(Tab::Build)) {
            return false;
        }
        self.tabs.build.set_design(Design::default());
        self.tabs.build.work = Workspace::default();
        let message = t!("This link's settings do not work here, so the page shows its defaults. {reason}", reason);
        self.report(Place::Link, message);
        true
    }
}
