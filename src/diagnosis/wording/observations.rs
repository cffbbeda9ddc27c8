//! A sentence for each observation.

use super::phrases::fill;
use crate::diagnosis::catalogue::clues;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::{FaultyRow, Mask, Observation, ScoreScale};
use crate::diagnosis::rules::saturation::ONE_HOT;
use crate::language::{count, joined, t, tn};
use crate::trace::connections::Carried;

/// `place` is such as "layer 2". It is empty for an observation that the sentence before it has said.
pub fn sentence(seen: &Observation, place: &str) -> String {
    use Observation::*;
    match *seen {
        Clue(ref clue) => clues::kind(&clue.id).map_or_else(String::new, |kind| fill(kind.message.text(), clue, place)),
        Observation::FaultyRow(ref row) => faulty_row(row, place),
        EmptyItem { item } => t!("Item {item} is all padding, so none of its rows has a key to attend to.", item),
        NoRealRow => t!("Every query is marked as padding, so no row of {place} was judged.", place),
        PartialRows { least, also_unmasked: true } => t!(
            "From {place} on, rows sum to as little as {least:.3}, and fall short of 1 even where no key is masked.",
            place,
            least
        ),
        PartialRows { least, also_unmasked: false } => {
            t!("From {place} on, rows sum to as little as {least:.3}. Every row has some masked key.", place, least)
        }
        SoftmaxHasSink => t("The softmax has one more key than the maps.").into(),
        SilentHead => t("The whole head is zeros, in every item.").into(),

        CellsSumOverHeads => t!("Each cell of {place} sums to 1 across the heads.", place),
        ColumnsSumToOne => t!("In every head of {place}, the columns sum to 1.", place),
        SoftmaxOfScoresTwice => t!("The weights of {place} are the softmax of the softmax of its scores.", place),
        RatioBounded { largest } => t!(
            "In {place}, no row's largest weight exceeds e = 2.718 times its least, and the sharpest reaches {largest:.3}.",
            place,
            largest
        ),

        DropoutRate { rate } => t!("The sums and the scattered zeros fit dropout with p ≈ {rate:.2}.", rate),
        EqualSumsAboveOne => t("Every row has that sum, and no weight is 0.").into(),
        SumsScatterAroundOne => t("The sums scatter on both sides of 1, and their mean is 1.").into(),

        AllOnPadding => t("Wherever a query can reach padding, all its weight is there.").into(),
        PaddingKeysBoosted => {
            t("The padding keys share that weight equally, and the items with no padding are healthy.").into()
        }
        NoRowHasWeight => t!("No row of {place} has any weight.", place),
        EveryScoreMasked => t!("In {place}, the mask hides every key from every query.", place),
        HiddenByOtherMask { item, other } => t!(
            "In every head of {place}, item {item} has exactly 0 on its real tokens just where item {other} has padding.",
            place,
            item,
            other
        ),
        MaskOfOtherItem { head, item, other } => {
            t!(
                "In {place}, head {head} of item {item} sees as many keys as item {other} has.",
                place,
                head,
                item,
                other
            )
        }
        ZerosBelowDiagonal => t!(
            "In every head of {place}, each query has exactly 0 on all earlier tokens, and weight on later ones.",
            place
        ),
        ZerosAfterOwnIndex { keys } => t!(
            "In every head of {place}, query i has exactly 0 on all keys after key i, though there are {keys} keys.",
            place,
            keys
        ),
        CachedRowsOnFirstKey { rows } => t!(
            "In every head of {place}, key 0 has all the weight of the last {rows}, and the other keys exactly 0.",
            place,
            rows = count::rows(rows)
        ),

        PaddingRowsBlank => t("The rows of padding are blanked, and its columns are not.").into(),
        HiddenKeysEqual => t("Within a row, every masked key has the same weight, so they all had one score.").into(),
        HiddenScoresZero => t("The masked keys' scores are 0, though their q·k is not.").into(),
        HiddenKeysUnequal(Mask::Padding) => {
            t("Padding keys have unequal weights in every head, as real ones do.").into()
        }
        HiddenKeysUnequal(Mask::Causal) => {
            t("All later tokens have weight, and unequal weights, as earlier ones do.").into()
        }
        SeesNextKey => t("Each query sees the token after it, and has exactly 0 on all beyond that.").into(),
        ShortWhereMasked { .. } => {
            t("The masked keys have no weight, and only rows that have such keys fall short.").into()
        }
        ScoresUntouched(_) => t("Their scores reach the softmax unmasked.").into(),
        ScoresShifted { shift } => {
            t!(
                "The mask only moves the masked keys' scores by {shift}, as a mask of ones and zeros does.",
                shift = format!("{shift:+.0}")
            )
        }
        OnePaddingKey => {
            t("No item has two neighbouring padding keys, whose weights would tell a missing mask from a wrong fill.")
                .into()
        }
        PaddingTokensAlike | TokensAlikeAnyway => {
            t("The padding keys have equal weights, but the tokens look alike too, so that says nothing of the mask.")
                .into()
        }

        InputNotFinite => t("The input to layer 0 holds NaN or infinity already.").into(),
        StatesNotFinite => t!("The output of {place} holds NaN or infinity, though its attention is finite.", place),
        WholeItemNan { item } => t!("All of item {item} is NaN, in every head.", item),
        EmptyItemNan { item } => t!("Item {item} is all padding, so its rows have no key and are NaN.", item),
        AllMapsNan => t!("All your maps in {place} are NaN, though the input is finite.", place),
        PaddingRowsNan => t("In this layer, just the rows of padding are NaN.").into(),
        SameRowsNanInEveryHead => t("The same rows are NaN in every head.").into(),
        NanInSomeHeadsOfF16 => {
            t("The weights are f16, and those rows are finite in other heads, so neither the input nor a mask did it.")
                .into()
        }

        Observation::ScoreScale(scale) => wrong_scale(scale, place),
        OneHotRows { share, later_layers } => one_hot_rows(share, later_layers, place),
        OneHotForNoKnownReason => String::new(),
        SharperWithDepth => t("The rows are soft in layer 0, and sharpen from each layer to the next.").into(),
        OnlyFirstLayer => t("No later layer is like that.").into(),
        RowsAgreeOnKeys => t("In each map, nearly all of them pick the same one or two keys.").into(),
        RowsPickOwnKeys => t("In each map, nearly every one picks a key that no other picks.").into(),
        ScaleIsRight => t("The scores have the scale that they are meant to have.").into(),
        LargeInput { rms, .. } => {
            t!("The input to {place} has an RMS of {rms:.1}, where about 1 is usual.", place, rms)
        }

        TiledHeadsAgree { key_heads } => {
            t!(
                "Only those heads agree whose keys stay the same when {key_heads} shared key heads are tiled.",
                key_heads
            )
        }

        Observation::Carried(carried) => wrongly_carried(carried, place),
        NormChangedNothing { rms } => {
            t!("In {place}, states with an RMS of {rms:.2} leave the norm just as they came.", place, rms)
        }
        NormRanOverTokens => {
            t!("In {place}, each feature is normalised over the tokens, and no token over its features.", place)
        }
        LayerReadsEmbeddings => {
            t!("The input to {place} is the embeddings, not the output of the layer before it.", place)
        }

        NoPositionVectors => t("Nothing is added to the embeddings to tell the positions apart.").into(),
        OnePositionVector => t("Every token of item 0 has the same position vector added to it.").into(),
        NoPositionsInScores => {
            t("Copies of one token all get the same score, so no rotation and no bias tells their places apart.").into()
        }
        TwinsAlike { ref token, first, second } => t!(
            "“{token}” at positions {first} and {second} gets the same weight from every query, in every head of {place}.",
            token,
            first,
            second,
            place
        ),
        EqualItemsDiffer { first, second } => {
            t!("Yet items {first} and {second}, which have the same tokens, have different maps.", first, second)
        }
        TokensNumberTheBatch { tokens, keys } => {
            t!(
                "There are {tokens} tokens, but the maps are {keys} × {keys}, and there is one for each token.",
                tokens,
                keys
            )
        }
        ReadTokensFirst { tokens, items } => t!(
            "Attention runs along the input's first axis, so it was read as {tokens} tokens in a batch of {items}.",
            tokens,
            items
        ),

        NearlyUniform { entropy, .. } => {
            t!("The mean normalised entropy of {place} is {entropy:.3}, where 1 is perfectly flat.", place, entropy)
        }
        ExactlyUniform => t!("Every row of {place} is perfectly flat.", place),
        CopiedLayers { copies, layers } => {
            t!("{copies} of the {layers} layers have exactly the weights of a neighbour.", copies = copies + 1, layers)
        }
        TokensAlike { cosine } => {
            t!("After {place} the tokens are nearly one vector: their mean cosine is {cosine:.3}.", place, cosine)
        }
    }
}

fn faulty_row(row: &FaultyRow, place: &str) -> String {
    let more = tn!("One more row has the same fault.", "{more} more rows have the same fault.", more = row.others);
    joined([fault(row, place), if row.others > 0 { more } else { String::new() }])
}

/// "row 3 (“cat”) of item 1"
fn row_name(row: &FaultyRow) -> String {
    let (query, item) = (row.place.query, row.place.item);
    match (&row.token, row.is_in_batch) {
        (None, false) => t!("row {query}", query),
        (None, true) => t!("row {query} of item {item}", query, item),
        (Some(token), false) => t!("row {query} (“{token}”)", query, token),
        (Some(token), true) => t!("row {query} (“{token}”) of item {item}", query, token, item),
    }
}

fn fault(faulty: &FaultyRow, place: &str) -> String {
    let (head, row, measure) = (faulty.place.head, row_name(faulty), faulty.measure);
    let sum = measure.sum;
    match faulty.rule {
        Rule::NonFinite => t!("In {place}, head {head}, {row} holds NaN or infinity.", place, head, row),
        Rule::RawScores if !sum.is_finite() => {
            t!("In {place}, head {head}, {row} holds −∞, as masked scores do.", place, head, row)
        }
        Rule::RawScores => t!(
            "In {place}, head {head}, {row} sums to {sum:.3}, and its least value is {least:.3}.",
            least = measure.least,
            place,
            head,
            row,
            sum
        ),
        Rule::ZeroRow => t!("In {place}, head {head}, {row} is all zeros.", place, head, row),
        Rule::AllOneRow => t!(
            "In {place}, head {head}, {row} gives each of its {keys} keys a weight of 1.",
            keys = measure.weighted,
            place,
            head,
            row
        ),
        Rule::PaddingLeak => t!(
            "In {place}, head {head}, {row} has {share:.3} of its weight on padding.",
            share = measure.on_padding,
            place,
            head,
            row
        ),
        Rule::FutureLeak => t!(
            "In {place}, head {head}, {row} has {share:.3} of its weight on later tokens.",
            share = measure.on_future,
            place,
            head,
            row
        ),
        _ => t!("In {place}, head {head}, {row} sums to {sum:.4}, not to 1.", place, head, row, sum),
    }
}

fn one_hot_rows(share: f32, later_layers: usize, place: &str) -> String {
    let percent = 100.0 * share;
    let here = t!(
        "In {place}, {percent:.0}% of the rows put over {one_hot} on one key; pretrained models stay under 25%.",
        place,
        percent,
        one_hot = ONE_HOT
    );
    let later =
        tn!("One later layer is like that too.", "{later_layers} later layers are like that too.", later_layers);
    joined([here, if later_layers > 0 { later } else { String::new() }])
}

fn wrong_scale(scale: ScoreScale, place: &str) -> String {
    let ScoreScale { factor, expected, head_width, .. } = scale;
    t!(
        "In {place}, the scores are q·k times {factor:.4}, where heads of width {head_width} call for {expected:.4}. So \
         they are {other_expected:.2} times the usual size.",
        place,
        factor,
        head_width,
        expected,
        other_expected = factor / expected
    )
}

fn wrongly_carried(carried: Carried, place: &str) -> String {
    match carried {
        Carried::Nothing => {
            t!("In {place}, a sublayer's output goes on alone: nothing of its input is added to it.", place)
        }
        Carried::BlockInput => t!(
            "In {place}, what is added to the feed-forward network's output is the block's input, not that network's own.",
            place
        ),
        Carried::NormedInput => {
            t!(
                "In {place}, what is added to a sublayer's output is the norm's result, not the states themselves.",
                place
            )
        }
    }
}
