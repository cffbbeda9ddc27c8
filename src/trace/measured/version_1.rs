//! Captures of version 1 hold the raw numbers of a fixed set of experiments. This draws from them the clues of today.

use serde_json::{Value, json};

use super::Measured;

pub fn migrate(old: &Value) -> serde_json::Result<Measured> {
    let layers = list(&old["layers"]);
    let mut clues = of_model(old);
    for (index, layer) in layers.iter().enumerate() {
        clues.extend(of_layer(layers, index).into_iter().map(|(id, line, values, is_meant)| {
            let stack = stack(&layer["lines"][line]);
            json!({"id": id, "layer": index, "stack": stack, "values": values, "is_meant": is_meant})
        }));
    }
    let with_rule = |skipped: &Value| merged(skipped, json!({"rule": rule_of(&skipped["experiment"])}));
    serde_json::from_value(json!({
        "layers": layers.iter().map(|layer| measured_layer(layer, layers)).collect::<Value>(),
        "clues": clues,
        "tested": list(&old["ran"]).iter().map(rule_of).collect::<Value>(),
        "skipped": list(&old["skipped"]).iter().map(with_rule).collect::<Value>(),
    }))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// NaN if it is missing, so that no comparison holds.
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn stack(line: &Value) -> Vec<&Value> {
    Vec::from_iter(line.is_object().then_some(line))
}

fn merged(object: &Value, more: Value) -> Value {
    let fields = object.as_object().into_iter().chain(more.as_object()).flatten();
    Value::Object(fields.map(|(name, value)| (name.clone(), value.clone())).collect())
}

fn rule_of(experiment: &Value) -> &'static str {
    match experiment.as_str().unwrap_or_default() {
        "scale" => "score-scale",
        "rerun" => "dropout",
        "other-items" => "items-mix",
        "equal-items" | "equal-tokens" => "no-positions",
        "padding" => "padding-leak",
        "split" | "merge" => "heads-scrambled",
        "carry" | "paths" => "residual",
        "norm-axis" => "unnormalised",
        _ => "unchained",
    }
}

/// How many times the usual size its scores are.
fn scale_ratio(layer: &Value) -> f64 {
    number(&layer["scale"]) * number(&layer["head_width"]).sqrt()
}

fn is_one(ratio: f64) -> bool {
    (ratio - 1.0).abs() < 0.01
}

fn has_learned_bias(layers: &[Value]) -> bool {
    layers.iter().any(|layer| layer["has_learned_bias"] == true)
}

fn measured_layer(layer: &Value, all: &[Value]) -> Value {
    let is_library = layer["is_library"] == true;
    let more = json!({
        "softmax_stack": stack(&layer["lines"]["softmax"]),
        "missing_mask_stack": stack(&layer["lines"]["softmax"]),
        "mask_stack": stack(&layer["lines"]["mask"]),
        "state_width": if is_library { &Value::Null } else { &layer["state_width"] },
        "has_right_scale": is_one(scale_ratio(layer)) || (is_library && has_learned_bias(all)),
        "were_norms_read": is_library || layer["paths"].is_object(),
    });
    merged(layer, more)
}

/// Each clue's id, the name of its line, its values, and whether it is meant.
fn of_layer(all: &[Value], index: usize) -> Vec<(&'static str, &'static str, Value, bool)> {
    let layer = &all[index];
    let mut found = Vec::new();
    let mut add = |holds: bool, id, line, values, is_meant| found.extend(holds.then_some((id, line, values, is_meant)));
    let is_library = layer["is_library"] == true;
    let same_kind = |other: &&Value| other["site"] == layer["site"];

    add(layer["hides_every_key"] == true, "every-key-hidden", "mask", json!({}), false);
    for (axis, id) in [("heads", "softmax-on-heads"), ("queries", "softmax-on-queries"), ("items", "softmax-on-items")]
    {
        add(layer["softmax_axis"] == axis, id, "softmax", json!({}), false);
    }
    add(layer["is_applied_transposed"] == true, "weights-transposed", "mix", json!({}), false);
    add(number(&layer["softmaxes"]) > 1.0, "several-softmaxes", "softmax", json!({"count": layer["softmaxes"]}), false);

    let ratio = scale_ratio(layer);
    let is_unscaled = is_one(number(&layer["scale"]));
    let is_odd_one_out = is_unscaled && all.iter().filter(same_kind).any(|other| is_one(scale_ratio(other)));
    let may_be_meant = (is_library || (is_unscaled && has_learned_bias(all))) && !is_odd_one_out;
    let values = json!({
        "factor": layer["scale"], "ratio": ratio, "head_width": layer["head_width"], "state_width": layer["state_width"],
    });
    let is_meant = may_be_meant || layer["has_other_scale"] == true;
    add(ratio.is_finite() && !is_one(ratio), "other-scale", "scale", values, is_meant);

    let is_scattered =
        |name: &str, least| number(&layer[name]["positions"]) > least && number(&layer[name]["tokens_worth"]) <= 1.01;
    let are_queries_scattered = is_scattered("queries_reached", 1.0);
    add(are_queries_scattered, "split-scatters", "split", json!({"name": "Q"}), false);
    add(!are_queries_scattered && is_scattered("keys_reached", 2.0), "keys-scattered", "key_split", json!({}), false);
    add(is_scattered("joined_reached", 1.0), "join-scatters", "merge", json!({}), false);

    let paths = &layer["paths"];
    let is_stacked = all.iter().filter(same_kind).count() > 1;
    let has_block = (paths.is_object() || layer["has_norm_after"] == true || is_stacked) && layer["site"] != "cross";
    let is_lost = has_block && layer["carries_input"] == false;
    let lacks_bypass = has_block && !is_lost && number(&paths["shortest_from_attention"]) >= 3.0;
    let id = if paths["shortest_bypass"] == 0 { "block-input-carried" } else { "feed-forward-not-bypassed" };
    add(is_lost, "attention-not-bypassed", "after_attention", json!({}), is_library);
    add(lacks_bypass, id, "after_feed_forward", json!({}), is_library);
    add(
        paths["norms"] == 0 && number(&paths["longest_from_attention"]) >= 3.0,
        "norm-missing",
        "",
        json!({}),
        is_library,
    );
    let spreads = number(&layer["norm_spread"]["before"]) <= 1.05 && number(&layer["norm_spread"]["after"]) >= 2.5;
    add(spreads, "norm-spans-tokens", "spreading_norm", json!({}), is_library);

    let below = all[..index].iter().rfind(same_kind);
    add(below.is_some_and(|below| below["is_skipped"] == true), "earlier-layer-ignored", "call", json!({}), false);
    let names = &layer["unused_modules"];
    add(!list(names).is_empty(), "weights-unused", "", json!({"names": names}), false);
    found
}

fn of_model(old: &Value) -> Vec<Value> {
    let noise = 1e-4 + 8.0 * number(&old["epsilon"]);
    let layers = list(&old["layers"]);
    let mut found = Vec::new();
    let mut add = |holds: bool, clue: Value| found.extend(holds.then_some(clue));

    let dropout = &old["dropout"];
    let clue = json!({"id": "dropout-ran", "values": {"rate": dropout["rate"]}, "stack": stack(&dropout["line"])});
    add(dropout.is_object(), merged(dropout, clue));
    add(!dropout.is_object() && number(&old["rerun_change"]) > noise, json!({"id": "draws-noise"}));

    let copies_differ = number(&old["equal_items_gap"]) > noise;
    let axes = on_axes(old, copies_differ);
    let has_right_axes = axes.as_ref().is_none_or(|clue| clue["is_meant"] == true);
    let usual_spread = number(&old["equal_tokens"]["usual_spread"]);
    let lacks_order = usual_spread > noise && number(&old["equal_tokens"]["spread"]) <= 1e-4 * usual_spread;
    add(has_right_axes && copies_differ, json!({"id": "copies-differ", "layer": 0}));
    add(has_right_axes && !copies_differ && lacks_order, json!({"id": "no-order", "layer": 0}));

    for (name, id, is_meant) in [("other_items", "items-mix", false), ("real_tokens", "padding-moves-tokens", true)] {
        let layer = list(&old[name]["layers"]).iter().position(|change| number(change) > noise);
        let leaks = old[name]["output"].as_f64().map_or(layer.is_some(), |change| change > noise);
        add(leaks, json!({"id": id, "layer": layer, "is_meant": is_meant}));
    }
    add(number(&old["pooled_change"]) > noise, json!({"id": "padding-moves-pooled", "is_meant": true}));

    let kept: Value = layers.iter().map(|layer| layer["number"].clone()).collect();
    add(
        old["all_layers"].is_number(),
        json!({"id": "some-layers", "values": {"all": old["all_layers"], "kept": kept}}),
    );
    add(!list(&old["unseen"]).is_empty(), json!({"id": "modules-unseen", "values": {"names": old["unseen"]}}));
    found.extend(list(&old["unmixed"]).iter().map(|line| json!({"id": "softmax-unmixed", "stack": [line]})));
    found.extend(axes);
    found
}

fn on_axes(old: &Value, copies_differ: bool) -> Option<Value> {
    let axes = old.get("axes").filter(|axes| axes.is_object())?;
    let [first, second, declared] = ["first", "second", "declared_items"].map(|name| number(&axes[name]));
    let looks_like_batch = first <= 4.0 && second >= 2.0 * first;
    let (id, is_meant) = if first != second && declared == second {
        return None;
    } else if (first != second && declared == first) || (looks_like_batch && first < 4.0) {
        ("attends-across-items", false)
    } else if first < second && copies_differ {
        ("axes-disagree", false)
    } else {
        ("tokens-first", !looks_like_batch)
    };
    let stack = stack(&old["layers"][0]["lines"]["softmax"]);
    Some(json!({"id": id, "layer": 0, "values": axes, "stack": stack, "is_meant": is_meant}))
}
