//! What the page, the Python package, the fuzzer and the tests call. None of it is public API: any release may change it.
//!
//! Items are opened one by one, so that the compiler reports whatever nothing calls.

pub mod command {
    pub use crate::api::command::{Command, check_sizes};
}

pub mod checkpoint {
    pub use crate::checkpoint::{Proposal, Proposed, ROLES, propose};
}

pub mod config {
    pub use crate::config::{ImageConfig, ImageProcessor, Resize, Scoring, TaskKind};
}

pub mod diagnosis {
    pub use crate::diagnosis::*;
}

pub mod figure {
    pub use crate::figure::{
        Figure, FigureSpec, Line, MASKED, Measure, Pool, Role, extent, has_negative, label, line_at, own_text,
        stands_upright,
    };

    pub mod arcs {
        pub use crate::figure::arcs::{Columns, KEPT_IN_A_CROWD, Sentences, full_weight, is_crowd};
    }

    pub mod chart {
        pub use crate::figure::chart::{Axis, Chart, HEIGHT, Series, WIDTH};
    }

    pub mod export {
        pub use crate::figure::export::{csv, svg_of};
    }

    pub mod palette {
        pub use crate::figure::palette::{Colours, NAN_COLOUR, Palette, Rgb, Scale, auto_top, hex, series_colour};
    }
}

pub mod formats {
    pub use crate::formats::{child_name, read, read_anything, write_npy};

    pub mod safetensors {
        pub use crate::formats::safetensors::write;
    }
}

pub mod import {
    pub use crate::import::{Dropped, classify, classify_as, describe};
}

pub mod input {
    pub use crate::input::seen_shares;

    pub mod audio {
        pub use crate::input::audio::{RATE, SECONDS, band_of};
    }

    pub mod token {
        pub use crate::input::token::Kind;
    }
}

pub mod lesson {
    pub use crate::lesson::{Choice, Node};

    pub mod steps {
        pub use crate::lesson::steps::{Replay, Step, Steps, StepsSpec};
    }

    pub mod sweep {
        pub use crate::lesson::sweep::{Axis, Point};
    }
}

pub mod language {
    pub use crate::language::{Message, all_of, count, fill, in_a_row, joined, msg, plural, t, t_as, tn};
}

pub mod limits {
    pub use crate::limits::{HEADS, readable};
}

pub mod page {
    pub use crate::page::{
        Action, Arrangement, AttentionAnswers, BugOutcome, Choice, Design, Download, Effect, FileInfo, FilesTab,
        Format, Group, HeadId, Input, InputKind, LISTED, ListedModel, MINILM, Masks, ModelName, NextStep, OpenQuestion,
        Order, Origin, Panel, Pattern, Picture, Pin, Place, RankBy, Ranking, ReadAs, Reference, SENTENCE,
        SHELF_ENTRIES, STORAGE_BYTES, Sample, Selection, Shelved, Shown, Stage, State, StoredState, Tab, Tabs,
        TourStop, Training, TrainingAction, TrainingCommand, TrainingRun, View, WeightAnswers, WeightsFile, Workspace,
        Zoom, site_name, update,
    };
}

pub mod trace {
    pub use crate::trace::SiteShape;
}

pub mod train {
    pub use crate::train::{Answer, Experiment, Memory, Timing};
}

pub mod worker {
    pub use crate::worker::{Attachment, CachedModel, DEFAULT_ENDPOINT, Fetched, FetchedFrom, HubAddress, Session};

    pub mod answers {
        pub use crate::worker::answers::{Answers, Candidate, Tag};
    }

    pub mod events {
        pub use crate::worker::events::{
            Checked, Cost, Drawn, Event, Grid, ModelInfo, OpenedWeights, Outcome, Overview, Reply, VectorChecks,
        };
    }

    pub mod requests {
        pub use crate::worker::requests::{
            Drawing, Export, FORM_NUMBERS, FileKind, InputSpec, Key, ModelRun, ModelSource, Question, Request,
            RunRequest, Subject, Target, Translation,
        };
    }
}
