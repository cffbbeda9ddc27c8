//! Every cause, in the order of the manual's table.

use super::{Entry, Group, Need, Planting, Remedy};
use crate::config::Cause;
use crate::nn::Dropout;
use crate::nn::wiring::{NormAxis, PaddingMask, PositionAxis, ResidualPath, Softmax};

pub const ENTRIES: &[Entry] = &[
    Entry {
        cause: Cause::NoScale,
        group: Group::Scale,
        title: "Scores not divided by √d_k",
        advice: "Unscaled scores grow with the head's width, and push the softmax towards one-hot rows that pass \
                 almost no gradient. Divide them by √d_k.",
        wrong: "scores = q @ k.transpose(-2, -1)",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        needs: Some(Need::ScaledScores),
        planting: Planting::Layer(|layer, _| layer.scale = Some(1.0)),
    },
    Entry {
        cause: Cause::ScaleDModel,
        group: Group::Scale,
        title: "Scores divided by √d_model",
        advice: "The scores come out too small, so attention is flatter than it should be. Divide by the root of \
                 one head's width, d_model / heads.",
        wrong: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_model)",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        needs: Some(Need::OtherHeadWidth),
        planting: Planting::Layer(|layer, config| layer.scale = Some(1.0 / (config.d_model as f32).sqrt())),
    },
    Entry {
        cause: Cause::NoRoot,
        group: Group::Scale,
        title: "Scores divided by d_k, not its root",
        advice: "The scores come out too small, so attention is flatter than it should be. Divide by √d_k.",
        wrong: "scores = q @ k.transpose(-2, -1) / d_k",
        right: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        needs: None,
        planting: Planting::Layer(|layer, config| layer.scale = Some(1.0 / config.head_width() as f32)),
    },
    Entry {
        cause: Cause::NoTranspose,
        group: Group::Heads,
        title: "Heads split without a transpose",
        advice: "A reshape alone gives each head the pieces of a few tokens, not one piece of every token. Split \
                 the last axis, then transpose.",
        wrong: "q = q.view(batch, heads, tokens, d_k)",
        right: "q = q.view(batch, tokens, heads, d_k).transpose(1, 2)",
        needs: Some(Need::SeveralHeads),
        planting: Planting::Layer(|layer, _| layer.split_by_reshape = true),
    },
    Entry {
        cause: Cause::MergeNoTranspose,
        group: Group::Heads,
        title: "Heads joined without a transpose",
        advice: "A reshape alone hands each token the results of other tokens. The layer's own maps are right, so \
                 it shows in the next layer or in the output. Transpose first.",
        wrong: "x = x.reshape(batch, tokens, d_model)",
        right: "x = x.transpose(1, 2).reshape(batch, tokens, d_model)",
        needs: Some(Need::SeveralHeads),
        planting: Planting::Layer(|layer, _| layer.joined_by_reshape = true),
    },
    Entry {
        cause: Cause::KeyReshaped,
        group: Group::Heads,
        title: "K reshaped, not transposed",
        advice: "A reshape keeps the values in their order, so each column mixes several tokens' keys. Transpose \
                 the last two axes.",
        wrong: "scores = q @ k.reshape(batch, heads, d_k, tokens)",
        right: "scores = q @ k.transpose(-2, -1)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.key_reshaped = true),
    },
    Entry {
        cause: Cause::KeysValuesSwapped,
        group: Group::Heads,
        title: "Keys and values swapped",
        advice: "Queries are matched against the values, and the keys are mixed. That is harmless in a model \
                 trained this way, and wrong for weights trained the usual way.",
        wrong: "q, v, k = qkv.chunk(3, dim=-1)",
        right: "q, k, v = qkv.chunk(3, dim=-1)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.keys_values_swapped = true),
    },
    Entry {
        cause: Cause::KeyHeadsTiled,
        group: Group::Heads,
        title: "Shared key heads tiled",
        advice: "Tiling pairs most query heads with another group's keys. Repeat each key head in place.",
        wrong: "k = k.repeat(1, groups, 1, 1)",
        right: "k = k.repeat_interleave(groups, dim=1)",
        needs: Some(Need::SharedKeyHeads),
        planting: Planting::Layer(|layer, _| layer.key_heads_tiled = true),
    },
    Entry {
        cause: Cause::SoftmaxOverHeads,
        group: Group::Softmax,
        title: "Softmax over the heads",
        advice: "In [batch, heads, queries, keys], axis 1 is the heads, so they share out each cell and no row \
                 sums to 1. Take the softmax over the keys.",
        wrong: "weights = scores.softmax(dim=1)",
        right: "weights = scores.softmax(dim=-1)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::OverHeads),
    },
    Entry {
        cause: Cause::SoftmaxOverQueries,
        group: Group::Softmax,
        title: "Softmax over the queries",
        advice: "The columns sum to 1, where the rows should. Take the softmax over the keys. If the code does, \
                 the maps were transposed when they were saved.",
        wrong: "weights = scores.softmax(dim=-2)",
        right: "weights = scores.softmax(dim=-1)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::OverQueries),
    },
    Entry {
        cause: Cause::SoftmaxTwice,
        group: Group::Softmax,
        title: "Softmax applied twice",
        advice: "A softmax of weights, which lie between 0 and 1, is nearly flat, and gives masked keys weight \
                 again. Apply it once, to the scores. Attention that a model returns has had its softmax.",
        wrong: "weights = scores.softmax(dim=-1).softmax(dim=-1)",
        right: "weights = scores.softmax(dim=-1)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::Twice),
    },
    Entry {
        cause: Cause::MaskForgotten,
        group: Group::Masks,
        title: "Padding mask forgotten",
        advice: "Real tokens read the padding, so a sentence's result depends on what it is batched with. Pass \
                 the mask to every layer, and apply it before the softmax. Adding a mask of 0s and 1s to the \
                 scores does not apply it.",
        wrong: "weights = scores.softmax(dim=-1)",
        right: "weights = scores.masked_fill(is_padding[:, None, None, :], -math.inf).softmax(dim=-1)",
        needs: Some(Need::Padding),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Forgotten),
    },
    Entry {
        cause: Cause::MaskInverted,
        group: Group::Masks,
        title: "Mask inverted",
        advice: "The mask hides the real tokens and shows the padding. True means “block” in \
                 nn.MultiheadAttention, and “allow” in scaled_dot_product_attention. Negate it.",
        wrong: "scores = scores.masked_fill(attention_mask[:, None, None, :] == 1, -math.inf)",
        right: "scores = scores.masked_fill(attention_mask[:, None, None, :] == 0, -math.inf)",
        needs: Some(Need::Padding),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Inverted),
    },
    Entry {
        cause: Cause::MaskOnQueries,
        group: Group::Masks,
        title: "Mask on the query axis",
        advice: "The mask blanks the rows of padding, which nobody reads, and leaves their columns open to real \
                 tokens. Put it on the last axis.",
        wrong: "scores = scores.masked_fill(is_padding[:, None, :, None], -1e9)",
        right: "scores = scores.masked_fill(is_padding[:, None, None, :], -1e9)",
        needs: Some(Need::Padding),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::OnQueries),
    },
    Entry {
        cause: Cause::MaskedRow,
        group: Group::Masks,
        title: "Fully masked rows",
        advice: "A padding query has every key at −∞, so its softmax divides 0 by 0, and the NaN spreads to real \
                 tokens in the next layer. Mask the keys alone.",
        wrong: "scores = scores.masked_fill(is_padding[:, None, :, None] | is_padding[:, None, None, :], -math.inf)",
        right: "scores = scores.masked_fill(is_padding[:, None, None, :], -math.inf)",
        needs: Some(Need::Padding),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Unguarded),
    },
    Entry {
        cause: Cause::MaskTiled,
        group: Group::Masks,
        title: "Mask tiled over the heads",
        advice: "In [batch · heads, …] an item's heads stand together, so a tiled mask gives them other items' \
                 lengths. Repeat each item's mask in place.",
        wrong: "mask = mask.repeat(heads, 1, 1)",
        right: "mask = mask.repeat_interleave(heads, dim=0)",
        needs: Some(Need::UnequalItems),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Tiled),
    },
    Entry {
        cause: Cause::MaskFillZero,
        group: Group::Masks,
        title: "Masked scores set to about 0",
        advice: "A score of 0 is an ordinary score, and gets its share of the weight. Fill with −∞ or −1e9. \
                 Filling with −1e−9, or multiplying the scores by the mask, hides nothing.",
        wrong: "scores = scores.masked_fill(mask == 0, -1e-9)",
        right: "scores = scores.masked_fill(mask == 0, -1e9)",
        needs: Some(Need::Padding),
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::FilledWithZero),
    },
    Entry {
        cause: Cause::CausalFlipped,
        group: Group::Masks,
        title: "Causal mask flipped",
        advice: "Each token sees those after it, and none before. Hide the triangle above the diagonal. In \
                 nn.MultiheadAttention and nn.TransformerEncoder True means “block”, so their mask is triu(1).",
        wrong: "scores = scores.masked_fill(torch.ones(tokens, tokens).triu() == 0, -math.inf)",
        right: "scores = scores.masked_fill(torch.ones(tokens, tokens).tril() == 0, -math.inf)",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.causal_flipped = true),
    },
    Entry {
        cause: Cause::CausalMisaligned,
        group: Group::Masks,
        title: "Causal mask starts at the top left",
        advice: "With a key cache the queries are the last tokens, so the triangle must end at the bottom right; \
                 is_causal=True starts it at the top left. Cross-attention needs no causal mask at all.",
        wrong: "allowed = torch.ones(queries, keys).tril()",
        right: "allowed = torch.ones(queries, keys).tril(diagonal=keys - queries)",
        needs: None,
        planting: Planting::Impossible,
    },
    Entry {
        cause: Cause::NoPositions,
        group: Group::Input,
        title: "Positions have no effect",
        advice: "The model cannot tell where a token stands. Add a different vector at each position before layer \
                 0. If positions are rotary, rotate along the token axis, not the head axis.",
        wrong: "x = embedding(ids)",
        right: "x = embedding(ids) + positions[:tokens]",
        needs: Some(Need::Positions),
        planting: Planting::Input(|input| input.positions = PositionAxis::LeftOut),
    },
    Entry {
        cause: Cause::PositionsOverBatch,
        group: Group::Input,
        title: "Positions added along the batch",
        advice: "The table is laid out for [tokens, batch, d_model], so in a batch-first input all tokens of item \
                 i get position i. Index it by the token axis. These lines are for a table of [places, d_model]: one of \
                 [places, 1, d_model] needs .squeeze(1) first.",
        wrong: "x = x + positions[: x.size(0), None, :]",
        right: "x = x + positions[None, : x.size(1), :]",
        needs: Some(Need::PositionVectors),
        planting: Planting::Input(|input| input.positions = PositionAxis::Items),
    },
    Entry {
        cause: Cause::BatchFirst,
        group: Group::Input,
        title: "Batch and tokens swapped",
        advice: "The layers take [batch, tokens, d_model] for [tokens, batch, d_model], so each token attends \
                 across the batch and never to its own sentence. PyTorch's layers expect the tokens first unless \
                 told otherwise.",
        wrong: "nn.MultiheadAttention(d_model, heads)",
        right: "nn.MultiheadAttention(d_model, heads, batch_first=True)",
        needs: None,
        planting: Planting::Input(|input| input.axes_swapped = true),
    },
    Entry {
        cause: Cause::NoResidual,
        group: Group::Block,
        title: "No residual connection",
        advice: "Each sublayer's output replaces a token's state, so the tokens soon lose what told them apart. \
                 Add the sublayer's input to its output.",
        wrong: "x = norm(attention(x))",
        right: "x = norm(x + attention(x))  # Post-LN",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::LeftOut),
    },
    Entry {
        cause: Cause::ResidualSource,
        group: Group::Block,
        title: "Second residual adds the block's input",
        advice: "What attention found skips the residual path, and reaches the output only through the \
                 feed-forward network. Add the first sublayer's result.",
        wrong: "y = norm2(x + feed_forward(h))",
        right: "y = norm2(h + feed_forward(h))  # Post-LN",
        needs: None,
        planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::BlockInput),
    },
    Entry {
        cause: Cause::NoNorm,
        group: Group::Block,
        title: "No LayerNorm",
        advice: "Nothing holds the states' size, so scores can grow from layer to layer until the softmax \
                 saturates. Apply the norm, and use its result.",
        wrong: "x = x + attention(x)",
        right: "x = norm(x + attention(x))  # Post-LN",
        needs: Some(Need::Norm),
        planting: Planting::Layer(|layer, _| layer.norm = NormAxis::LeftOut),
    },
    Entry {
        cause: Cause::NormOverTokens,
        group: Group::Block,
        title: "LayerNorm over the tokens",
        advice: "Each feature is normalised across the sequence, so every token depends on all others, past any \
                 mask. Normalise the last axis.",
        wrong: "x = (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True)",
        right: "x = F.layer_norm(x, (d_model,))",
        needs: Some(Need::Norm),
        planting: Planting::Layer(|layer, _| layer.norm = NormAxis::Tokens),
    },
    Entry {
        cause: Cause::LayersNotChained,
        group: Group::Block,
        title: "Layers not chained",
        advice: "A layer that is given the embeddings throws away the work of all layers before it. Give each \
                 layer the output of the one before.",
        wrong: "for layer in layers: out = layer(x)",
        right: "for layer in layers: x = layer(x)",
        needs: Some(Need::SeveralLayers),
        planting: Planting::Layer(|layer, _| layer.reads_embeddings = true),
    },
    Entry {
        cause: Cause::DropoutOn,
        group: Group::Numbers,
        title: "Dropout left on",
        advice: "A module starts in training mode, where dropout zeroes weights at random. Call model.eval(), and \
                 pass training=self.training to F.dropout. In training, save the weights from before the dropout.",
        wrong: "output = model(x)",
        right: "output = model.eval()(x)  # and F.dropout(…, training=self.training)",
        needs: None,
        planting: Planting::Layer(|layer, config| {
            layer.weight_dropout = Some(Dropout { rate: 0.1, seed: config.seed, step: 0 })
        }),
    },
    Entry {
        cause: Cause::HalfOverflow,
        group: Group::Numbers,
        title: "Overflow in 16 bits",
        advice: "f16 ends at 65,504. A larger q·k becomes ∞, a fill such as −1e10 becomes −∞, and the softmax \
                 turns either into NaN. Compute the scores in f32, and fill with torch.finfo(dtype).min.",
        wrong: "scores = q @ k.transpose(-2, -1) / math.sqrt(d_k)",
        right: "scores = q.float() @ k.float().transpose(-2, -1) / math.sqrt(d_k)",
        needs: None,
        planting: Planting::Impossible,
    },
    Entry {
        cause: Cause::NanInput,
        group: Group::Numbers,
        title: "NaN in the input",
        advice: "One NaN reaches every token of its item, even from padding: a mask gives it a weight of 0, and 0 \
                 · NaN is NaN. Pad with zeros, and check the vectors and the embedding table with torch.isfinite.",
        wrong: "output = encoder(x)",
        right: "output = encoder(x.nan_to_num())",
        needs: None,
        planting: Planting::Input(|input| input.has_nan = true),
    },
];

/// `no-positions` in a model whose positions are rotary.
pub(super) const NO_ROTATION: Remedy = Remedy {
    advice: "The model cannot tell where a token stands. Rotate Q and K by their positions in every layer, along the \
             token axis and not the head axis.",
    wrong: "scores = q @ k.transpose(-2, -1)",
    right: "scores = rotate(q, positions) @ rotate(k, positions).transpose(-2, -1)",
};

/// `no-positions` in a model that has only a relative bias.
pub(super) const NO_RELATIVE_BIAS: Remedy = Remedy {
    advice: "The model cannot tell where a token stands. Add the bias for each distance to the scores in every layer.",
    wrong: "scores = q @ k.transpose(-2, -1)",
    right: "scores = q @ k.transpose(-2, -1) + position_bias",
};
