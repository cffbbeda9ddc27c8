//! When to ask a host again, and how long to wait before that.

/// How often a request is made again. A download that has made progress starts to count anew.
pub const RETRIES: u32 = 3;
/// The Hub counts requests over five minutes, so it never asks for a longer wait.
const LONGEST_WAIT_SECONDS: f64 = 300.0;

/// The seconds to wait after so many failures, where the host does not say.
pub fn backoff(failures: u32) -> u32 {
    1 << failures
}

/// The seconds to wait after this answer. `None` if asking again is of no use.
pub fn wait_after(status: u16, header: impl Fn(&str) -> Option<String>, failures: u32) -> Option<u32> {
    if ![408, 429, 500, 502, 503, 504].contains(&status) {
        return None;
    }
    let until_reset = header("ratelimit").filter(|_| status == 429).and_then(|value| seconds_until_reset(&value));
    match header("retry-after").and_then(|value| seconds_until(&value)).or(until_reset) {
        Some(seconds) => (seconds <= LONGEST_WAIT_SECONDS).then_some(seconds.ceil() as u32),
        None => Some(backoff(failures)),
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn seconds_until(value: &str) -> Option<f64> {
    let seconds = value.parse().unwrap_or_else(|_| (js_sys::Date::parse(value) - js_sys::Date::now()) / 1000.0);
    (!seconds.is_nan()).then_some(seconds)
}

/// `RateLimit` reads `"resolvers";r=0;t=55`, for no request left in the next 55 seconds.
fn seconds_until_reset(value: &str) -> Option<f64> {
    value.split([';', ',']).find_map(|part| part.trim().strip_prefix("t=")?.parse().ok())
}
