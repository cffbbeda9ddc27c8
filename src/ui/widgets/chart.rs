//! A small line chart.

use attnscope::internal::figure::chart::{Chart, HEIGHT, Series, WIDTH};
use attnscope::internal::figure::palette::hex;
use attnscope::internal::language::t;
use leptos::prelude::*;

use super::{decimal, memo};

pub fn chart(chart: impl Fn() -> Chart + Send + Sync + 'static) -> AnyView {
    let chart = memo(chart);
    let title = memo(move || chart.read().title);
    let key = move || {
        let entry =
            |(name, colour): (&str, _)| view! { <span><i style:background=hex(colour) />{name.to_owned()}</span> };
        chart.read().key().into_iter().map(entry).collect_view()
    };
    view! {
        <figure class="chart" data-title=title>
            <figcaption><b>{title}</b>{key}</figcaption>
            <svg viewBox=format!("0 0 {WIDTH} {HEIGHT}") role="img" aria-label=move || summary(&chart.read())
                inner_html=move || chart.read().markup() />
        </figure>
    }
    .into_any()
}

fn summary(chart: &Chart) -> String {
    let ending =
        |line: &Series| Some(t!("{name} ends at {value}", value = decimal(line.points.last()?.1), name = line.name));
    let endings: Vec<String> = chart.series.iter().filter_map(ending).take(4).collect();
    t!("{title} by {along}: {endings}", title = chart.title, along = chart.along, endings = endings.join(", "))
}
