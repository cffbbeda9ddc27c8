//! Reads how a checkpoint prepares pictures or sound.

use serde_json::Value;

use super::settings::Settings;
use super::unsupported;
use crate::config::{AudioConfig, Config, Filter, ImageConfig, ImageProcessor, Resize};
use crate::error::{Result, ensure, fail};
use crate::language::t;

/// Holds the settings under a key. transformers looks here first.
pub const PROCESSOR_FILE: &str = "processor_config.json";
/// Holds the settings and nothing else.
pub const PREPROCESSOR_FILE: &str = "preprocessor_config.json";

/// Whisper's spectrogram, which is the only one computed here.
const SPECTROGRAM: &[(&str, &str)] = &[
    ("feature_extractor_type", "\"WhisperFeatureExtractor\""),
    ("sampling_rate", "16000"),
    ("n_fft", "400"),
    ("hop_length", "160"),
    ("chunk_length", "30"),
    ("padding_value", "0"),
    ("padding_side", "\"right\""),
    ("dither", "0"),
];

/// What a class of image processor does where its file is silent.
struct Class {
    name: &'static str,
    /// None stands for the model's own size.
    size: Option<usize>,
    /// Whether a size that is one number is that of a square, and not that of the shortest edge.
    size_is_square: bool,
    filter: Filter,
    crop: bool,
    mean: [f32; 3],
    std: [f32; 3],
}

const VIT: Class = Class {
    name: "ViT",
    size: None,
    size_is_square: true,
    filter: Filter::Bilinear,
    crop: false,
    mean: [0.5; 3],
    std: [0.5; 3],
};

const CLIP: Class = Class {
    name: "CLIP",
    size: Some(224),
    size_is_square: false,
    filter: Filter::Bicubic,
    crop: true,
    mean: [0.481_454_66, 0.457_827_5, 0.408_210_73],
    std: [0.268_629_54, 0.261_302_6, 0.275_777_1],
};

const CLASSES: &[Class] = &[
    VIT,
    Class { name: "DeiT", size: Some(256), filter: Filter::Bicubic, crop: true, ..VIT },
    Class { name: "Beit", filter: Filter::Bicubic, ..VIT },
    CLIP,
    Class { name: "Bit", ..CLIP },
];

/// In the order of the numbers that Pillow gives them.
const FILTERS: [Filter; 6] =
    [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic, Filter::Box, Filter::Hamming];

/// The part of processor_config.json that is about this model's input, if it has one.
pub fn section(processor: &Settings, config: &Config) -> Result<Option<Settings>> {
    if config.inputs.image.is_some() {
        processor.section("image_processor")
    } else if processor.has("feature_extractor") {
        processor.section("feature_extractor")
    } else {
        processor.section("audio_processor")
    }
}

/// Puts the settings into the config of the model's stem, or refuses them.
pub fn apply(settings: &Settings, config: &mut Config) -> Result<()> {
    if let Some(audio) = &config.inputs.audio {
        check_spectrogram(settings, audio)?;
    }
    if let Some(image) = &mut config.inputs.image {
        let class = class_of(settings)?;
        if image.position_side.is_some() {
            image.size = prepared_side(settings, class, image.size)?;
        }
        let processor = read_processor(settings, class, image.size)?;
        if processor != ImageProcessor::plain(image.size) {
            image.processor = Some(processor);
        }
        read_colours(settings, class, image)?;
    }
    Ok(())
}

fn check_spectrogram(settings: &Settings, audio: &AudioConfig) -> Result<()> {
    for (key, expected) in SPECTROGRAM {
        settings.require(key, expected)?;
    }
    settings.require("feature_size", &audio.bands.to_string())
}

fn class_of(settings: &Settings) -> Result<&'static Class> {
    // Image processors were once called feature extractors.
    let key = if settings.has("image_processor_type") { "image_processor_type" } else { "feature_extractor_type" };
    let Some(full_name) = settings.get::<String>(key)? else { return Ok(&VIT) };
    let mut name = full_name.as_str();
    for ending in ["Fast", "Pil", "ImageProcessor", "FeatureExtractor"] {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    match CLASSES.iter().find(|class| class.name == name) {
        Some(class) => Ok(class),
        None => Err(unsupported(t!(
            "{key} is \"{full_name}\", which prepares pictures in a way of its own",
            key,
            full_name
        ))),
    }
}

/// The side of the square that the processor makes, for a model that takes any.
fn prepared_side(settings: &Settings, class: &Class, trained_side: usize) -> Result<usize> {
    let default = class.size.unwrap_or(trained_side);
    let size = if settings.get_or("do_center_crop", class.crop)? {
        read_size(settings, "crop_size", default, true)?
    } else if settings.get_or("do_resize", true)? {
        read_size(settings, "size", default, settings.get_or("default_to_square", class.size_is_square)?)?
    } else {
        return Ok(trained_side);
    };
    match size {
        Resize::Exactly { width, height } if width == height => Ok(width),
        _ => Err(unsupported(t("its processor makes pictures that are not square"))),
    }
}

fn read_processor(settings: &Settings, class: &Class, side: usize) -> Result<ImageProcessor> {
    settings.require("do_pad", "false")?;
    let square = Resize::Exactly { width: side, height: side };
    let resize = if settings.get_or("do_resize", true)? {
        let size_is_square = settings.get_or("default_to_square", class.size_is_square)?;
        read_size(settings, "size", class.size.unwrap_or(side), size_is_square)?
    } else {
        Resize::None
    };

    let crop = settings.get_or("do_center_crop", class.crop)?;
    if crop {
        if read_size(settings, "crop_size", side, true)? != square {
            return Err(unsupported(t!("crop_size is not the model's image_size of {side}", side)));
        }
    } else if ![Resize::None, square, Resize::ShortestEdge(side)].contains(&resize) {
        return Err(unsupported(t!("size is not the model's image_size of {side}", side)));
    }

    let filter = match settings.get::<usize>("resample")? {
        None => class.filter,
        Some(number) if number < FILTERS.len() => FILTERS[number],
        Some(number) => return Err(unsupported(t!("resample is filter {number}, and only 0 to 5 are known", number))),
    };
    Ok(ImageProcessor { resize, filter, crop })
}

/// A size is one number, `[height, width]`, or a dictionary.
fn read_size(settings: &Settings, key: &str, default: usize, number_is_square: bool) -> Result<Resize> {
    let size = match settings.value(key) {
        Some(Value::Object(entries)) => read_size_dictionary(&Settings(entries.clone()), key)?,
        Some(Value::Array(_)) => {
            let [height, width] = settings.get_or(key, [default; 2])?;
            Resize::Exactly { width, height }
        }
        _ => {
            let side = settings.get_or(key, default)?;
            if number_is_square { Resize::Exactly { width: side, height: side } } else { Resize::ShortestEdge(side) }
        }
    };
    ensure!(size.is_possible(), BadFile, "{key} must be from 1 to {longest} pixels.", key, longest = Resize::LONGEST);
    Ok(size)
}

fn read_size_dictionary(size: &Settings, key: &str) -> Result<Resize> {
    if let Some(bound) = ["longest_edge", "max_height", "max_width"].iter().find(|bound| size.has(bound)) {
        return Err(unsupported(t!("{key} has a {bound}", key, bound)));
    }
    match (size.get("shortest_edge")?, size.get("width")?, size.get("height")?) {
        (Some(edge), _, _) => Ok(Resize::ShortestEdge(edge)),
        (None, Some(width), Some(height)) => Ok(Resize::Exactly { width, height }),
        _ => fail!(BadFile, "{key} needs a height and a width, or a shortest_edge.", key),
    }
}

fn read_colours(settings: &Settings, class: &Class, image: &mut ImageConfig) -> Result<()> {
    let mut mean = [0.0; 3];
    let mut std = [1.0; 3];
    if settings.get_or("do_normalize", true)? {
        mean = per_colour(settings, "image_mean", class.mean)?;
        std = per_colour(settings, "image_std", class.std)?;
    }
    ensure!(std.iter().all(|&std| std > 0.0), BadFile, "image_std must be above 0.");

    let mut factor: f64 = 1.0;
    if settings.get_or("do_rescale", true)? {
        factor = settings.get_or("rescale_factor", 1.0 / 255.0)?;
    }
    ensure!(factor > 0.0, BadFile, "rescale_factor must be above 0.");
    // The stem divides by 255; any other factor folds into the mean and σ.
    let correction = (255.0 * factor) as f32;
    image.mean = mean.map(|value| value / correction);
    image.std = std.map(|value| value / correction);
    Ok(())
}

/// One number for each colour, or one for all.
fn per_colour(settings: &Settings, key: &str, default: [f32; 3]) -> Result<[f32; 3]> {
    match settings.value(key).and_then(Value::as_f64) {
        Some(number) => Ok([number as f32; 3]),
        None => settings.get_or(key, default),
    }
}
