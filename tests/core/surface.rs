//! Every public Rust name, with its type. Releases only add to this file: if it stops compiling, a user's program does too.

use std::ops::ControlFlow;

use attnscope::*;

fn spellings<T: std::fmt::Display>(all: &[T], expected: &str) {
    let names: Vec<String> = all.iter().map(T::to_string).collect();
    assert!(expected.split(' ').all(|name| names.iter().any(|known| known == name)), "{names:?}");
}

#[test]
fn choices_keep_their_spellings() {
    spellings(Preset::ALL, "default javascript numpy pytorch");
    spellings(Norm::ALL, "post pre none");
    spellings(NormStyle::ALL, "standard annotated rms");
    spellings(Activation::ALL, "relu gelu gelu-tanh silu");
    spellings(Positions::ALL, "sinusoidal learned none rotary rotary-pairs");
    spellings(Init::ALL, "uniform normal xavier torch");
    spellings(EmbeddingInit::ALL, "scaled uniform unit");
    spellings(ResidualScale::ALL, "none deepnorm");
    spellings(Bug::ALL, "no-scale no-norm no-residual no-positions mask-forgotten mask-inverted masked-row dropout-on");
    spellings(Bug::ALL, "scale-d-model no-transpose no-root");
    spellings(
        Cause::ALL,
        "no-scale scale-d-model no-root no-transpose merge-no-transpose key-reshaped keys-values-swapped key-heads-tiled \
         softmax-over-heads softmax-over-queries softmax-twice mask-forgotten mask-inverted mask-on-queries masked-row mask-tiled \
         mask-fill-zero causal-flipped causal-misaligned no-positions positions-over-batch batch-first no-residual \
         residual-source no-norm norm-over-tokens layers-not-chained dropout-on half-overflow nan-input",
    );
    spellings(Level::ALL, "ok warning error");
    spellings(SiteKind::ALL, "self decoder cross");
    spellings(Task::ALL, "reverse pointer lookup sort masked fusion");
    spellings(Optimizer::ALL, "adam sgd");
    spellings(Precision::ALL, "f32 bf16 f16");
    spellings(Severity::ALL, "error warning note");
    spellings(Label::ALL, "faulty previous next self induction sink local sparse broad mixed");
    spellings(
        Rule::ALL,
        "non-finite raw-scores all-one-row wrong-axis dropout zero-row row-sum inverted-mask padding-leak future-leak mismatch \
         saturated residual no-positions gradient-flow diverged loss-stalled overfitting uniform identical-layers token-collapse \
         unknown-tokens truncated axes-assumed swapped-axes hidden-keys flattened no-rows partial-rows score-scale unnormalised \
         unchained causal-in-doubt one-hot silenced file-read unused-weights fit-in-doubt fitted",
    );
}

/// Names the fields of a struct, which compiles only while they are all there.
macro_rules! fields {
    ($($type:ident: $($field:ident)+;)+) => {$(
        let _ = |value: $type| { $(let _ = value.$field;)+ };
    )+};
}

#[test]
fn a_program_that_uses_everything_still_works() -> Result<()> {
    fields! {
        Options: preset d_model heads layers d_ff seed vocab_size max_tokens norm norm_style final_norm eps activation positions init
            cloned embedding_init scale_embedding attention_bias dropout causal residual_scale attention head_width rotary_base;
        RunOptions: ablate ablate_decoder ablate_cross bug bug_layer;
        ImportOptions: tokens target_tokens padding attention_mask causal axes;
        TrainOptions: task steps seed model batch length warmup learning_rate rate_scale optimizer clip weight_decay training_size
            checkpointing precision text;
        Finding: rule severity layer head row item message advice cause alternatives code site;
        PredictionOptions: token top item;
        EffectOptions: token item site;
        Prediction: id label probability logit;
        CodeFix: wrong right;
        Unchecked: rule reason;
        SiteShape: items heads queries keys;
        Report: verdict findings heads layers checked level unchecked;
        HeadStats: entropy effective_keys mean_max mean_distance label sink induction crossing fault;
        LayerStats: entropy attention_scale feed_forward_scale keep;
        Comparison: findings differences tolerance bug half_precision;
        GradientFlow: loss norms findings;
        Step: step loss accuracy learning_rate gradient_norm gradient_norms loss_scale held_out;
        HeldOut: loss accuracy entropy best_head right_key_mass;
        Trained: model accuracy history findings;
        Explanation: agrees bug alternatives layer fitted roles level headline verdict findings model;
        File: name bytes;
    }
    let _ = [
        Error::InvalidConfig,
        Error::InvalidInput,
        Error::TooLarge,
        Error::BadFile,
        Error::Unsupported,
        Error::MissingOption,
        Error::Network,
    ];
    let _ = [
        Attention::Full {},
        Attention::Local { radius: 1 },
        Attention::Strided { stride: 2 },
        Attention::GlobalLocal { radius: 1, global: vec![0] },
        Attention::Linformer { k: 2, max_tokens: 8 },
        Attention::Lsh { buckets: 2, chunk: 4, rounds: 1 },
    ];
    let _ = [
        Input::ids([1]),
        Input::texts(["a", "b"]),
        Input::batch(vec![vec![1]]),
        Input::vectors([0.0], [1, 1, 1]).with_lengths([1]),
        Input::image(Image { data: vec![0; 4], width: 1, height: 1 }).with_text("a"),
        Input::ids([1]).with_decoder_text("a").with_decoder_ids(vec![vec![1]]),
        Input::audio([0.0], 16_000),
    ];
    let model = Model::load(&Model::random(&Options::default())?.save()?, &Options::default())?;
    let (config, input): (&Config, _) = (model.config(), Input::text("a b").with_pair("c").padded_to(4));
    let trace: Trace = model.run(&input, &RunOptions::default())?;
    assert_eq!(
        [trace.layers(), trace.heads(), trace.queries(), trace.keys(), trace.items(), config.head_width()],
        [3, 8, 4, 4, 1, 8]
    );
    assert_eq!([trace.tokens().len(), trace.ids().len(), trace.output(0)?.len()], [4, 4, 256]);
    assert_eq!(
        [trace.attention(0, 0, 0)?, trace.norm_weighted(0, 0, 0)?, trace.rollout(0)?].map(|map| map.len()),
        [16; 3]
    );
    assert!(trace.svg(0, 0)?.starts_with("<svg") && trace.compare(&trace)?.findings.is_empty());
    assert_eq!(trace.report().findings[0].rule.title(), "Uniform attention");
    assert_eq!(trace.report().findings[0].title(), "Uniform attention");
    assert!(trace.shape_of(2)?.heads == 8 && trace.decoder().is_none() && trace.cross().is_none());
    assert!(trace.predictions(&PredictionOptions::default()).is_err());
    assert!(model.head_effects(&input, &EffectOptions::default()).is_err());
    assert_eq!(model.gradients(&input, None)?.norms.len(), 3);
    assert_eq!(import_attention(&[File::new("a.json", b"[[1]]".to_vec())], &ImportOptions::default())?.keys(), 1);
    assert!(model.assumed().is_empty() && model.unused().is_empty());
    assert!(Model::load_with_roles(&[], &Options::default(), &Roles::new()).is_err());
    assert!(explain(&[], &Options::default()).is_err());
    assert_eq!(train(&TrainOptions::default(), |_| ControlFlow::Break(()))?.history.len(), 1);
    Ok(())
}
