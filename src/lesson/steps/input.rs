//! What a layer is given.

use super::step::Cells;
use super::{Column, INPUT, Rows, Scene, Step, Table};
use crate::language::{joined, t};
use crate::model::Media;
use crate::nn::wiring::PositionAxis;

impl Scene<'_> {
    fn is_given_vectors(&self) -> bool {
        matches!(self.record.batch.media, Some(Media::Vectors(_)))
    }

    /// Whether the correct model adds a position vector to each token of this input.
    pub(super) fn adds_positions(&self) -> bool {
        self.record.encoder.config.positions.is_added() && !self.is_given_vectors()
    }

    pub(super) fn input(&self) -> Step {
        let mut step = Step::new(INPUT, t("Input"), self.state_shape());
        let mut columns = Vec::new();
        let layer = self.spec.layer;
        if layer == 0 {
            columns = self.embedding(&mut step);
        } else if self.wiring.reads_embeddings {
            step.equation(t("x_i = x_i of layer 0"));
            step.text =
                t!("The layer is given the embeddings again, and not the output of layer {last}.", last = layer - 1);
        } else {
            step.equation(t!("x_i = y_i of layer {last}", last = layer - 1));
            step.text = t("Each token arrives as one vector: what the layers before have made of it.").to_owned();
        }
        let x = &self.kept.attention.input;
        step.show("x_i", self.row(x));
        let rows = self.record.batch.sequences.rows(self.spec.item);
        columns.push(Column::new("x", Cells::Vectors, x.band(rows)));
        step.table = Some(Table { rows: Rows::Tokens, labels: self.query_labels(), columns });
        step
    }

    /// Describes how layer 0's input was made. Returns the columns of its parts.
    fn embedding(&self, step: &mut Step) -> Vec<Column> {
        let input = &self.record.wiring.input;
        let item = self.spec.item;
        let mut columns = Vec::new();
        if input.axes_swapped {
            step.equation(t!("x_i = token {item} of item i", item));
            step.text = t!(
                "The layers take the batch for the sequence. So these “tokens” are not a sentence: they are what \
                 stands at position {item} in each item.",
                item
            );
        } else if self.is_given_vectors() {
            step.equation(t("x_i = vector i of the input"));
            step.text =
                t("The input is vectors already, so nothing is looked up and no positions are added.").to_owned();
        } else {
            columns = self.embedding_and_position(step);
        }
        if input.has_nan {
            step.equation(t("x_i[0] = NaN  for the last token of item 0"));
        }
        columns
    }

    fn embedding_and_position(&self, step: &mut Step) -> Vec<Column> {
        let config = &self.record.encoder.config;
        let axis = self.record.wiring.input.positions;
        let has_positions = self.adds_positions() && axis != PositionAxis::LeftOut;
        let position = match axis {
            PositionAxis::Items => format!("p_{{{}}}", self.spec.item),
            PositionAxis::FirstPlace => "p_0".to_owned(),
            PositionAxis::PlaceAfterLast => format!("p_{{{}}}", self.tokens()),
            PositionAxis::Tokens | PositionAxis::LeftOut => "p_i".to_owned(),
        };
        let mut formula = if has_positions { format!("e_i + {position}") } else { "e_i".to_owned() };
        let is_normed = config.architecture.embedding_norm;
        let is_projected = config.architecture.embedding_width.is_some();
        if is_normed {
            formula = format!("{}({formula})", self.norm_name());
        }
        if is_projected {
            formula = format!("Linear({formula})");
        }
        step.equation(format!("x_i = {formula}"));

        let mut sentences = vec![match self.record.batch.media {
            None => t("Each token starts as its embedding $e_i$, a vector that does not depend on where it stands."),
            Some(_) => t("Each patch, frame or word starts as its embedding $e_i$."),
        }];
        let has_words = !self.record.batch.ids.is_empty();
        if has_words && config.scale_embedding {
            sentences.push(t("A word’s embedding is its row of the table, times √d_model."));
        }
        if has_words && (config.architecture.token_types > 0 || config.inputs.text.types_are_words) {
            sentences
                .push(t("It is the sum of the word’s vector and its token type’s, which tells sentence A from B."));
        }
        sentences.push(match axis {
            _ if !has_positions => t("No position vector is added to it."),
            PositionAxis::Tokens => t("The position vector $p_i$ tells the layers where that is."),
            _ => t("Every token of this item gets the same position vector, so it tells them nothing."),
        });
        step.text = joined(sentences);

        let rows = self.record.batch.sequences.rows(self.spec.item);
        let mut columns = Vec::new();
        let bare = self.replay.without_positions().filter(|_| !is_normed && !is_projected);
        if let Some(bare) = bare {
            step.show("e_i", self.row(bare));
            columns.push(Column::new("e", Cells::Vectors, bare.band(rows.clone())));
        } else {
            step.note(t("The embedding $e_i$ is not shown, since the pass keeps only what it has made of it."));
        }
        // The pass tells the first item's positions. Another's are what was added to its embeddings.
        let positions = match bare {
            _ if !has_positions => None,
            _ if self.spec.item == 0 => self.record.positions().map(|table| table.data),
            Some(bare) => {
                let sums = self.kept.attention.input.band(rows.clone());
                Some(sums.iter().zip(bare.band(rows)).map(|(sum, embedding)| sum - embedding).collect())
            }
            None => None,
        };
        if let Some(positions) = positions {
            let width = positions.len() / self.tokens();
            step.show(position, &positions[self.spec.query * width..][..width]);
            columns.push(Column::new("p", Cells::Vectors, &positions));
        }
        columns
    }
}
