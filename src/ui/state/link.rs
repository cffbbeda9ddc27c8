//! Settings in the address, after the "#" so that no host ever sees them.

use leptos::prelude::*;

use super::Settings;

const VERSION: &str = "1";

type Pairs = Vec<(String, String)>;

fn pairs(settings: &Settings) -> Pairs {
    serde_urlencoded::from_str(&serde_urlencoded::to_string(settings).unwrap_or_default()).unwrap_or_default()
}

/// The part of the address after "#". Empty for the default settings.
pub fn encode(settings: &Settings) -> String {
    let defaults = pairs(&Settings::default());
    let changed: Pairs = pairs(settings).into_iter().filter(|pair| !defaults.contains(pair)).collect();
    if changed.is_empty() {
        String::new()
    } else {
        format!("v={VERSION}&{}", serde_urlencoded::to_string(changed).unwrap_or_default())
    }
}

pub fn decode(fragment: &str) -> Result<Settings, String> {
    let pairs: Pairs = serde_urlencoded::from_str(fragment).map_err(|error| error.to_string())?;
    let (versions, fields): (Pairs, Pairs) = pairs.into_iter().partition(|pair| pair.0 == "v");
    if let Some((_, version)) = versions.iter().find(|pair| pair.1 != VERSION) {
        return Err(format!("it has version “{version}”, and this page reads version {VERSION}"));
    }
    let read = |fields: &[(String, String)]| {
        serde_urlencoded::from_str(&serde_urlencoded::to_string(fields).unwrap_or_default())
    };
    read(&fields).map_err(|error| match fields.iter().find(|&field| read(std::slice::from_ref(field)).is_err()) {
        Some((name, value)) => format!(
            "“{}” is not a setting that this page knows",
            format!("{name}={value}").chars().take(60).collect::<String>()
        ),
        None => error.to_string(),
    })
}

pub fn fragment() -> String {
    window().location().hash().unwrap_or_default().trim_start_matches('#').to_owned()
}

/// Puts the settings in the address bar, and returns the address.
pub fn publish(settings: &Settings) -> String {
    let (address, fragment) = (window().location().href().unwrap_or_default(), encode(settings));
    let page = address.split('#').next().unwrap_or_default();
    let address = if fragment.is_empty() { page.to_owned() } else { format!("{page}#{fragment}") };
    let _ = window()
        .history()
        .and_then(|history| history.replace_state_with_url(&wasm_bindgen::JsValue::NULL, "", Some(&address)));
    address
}
