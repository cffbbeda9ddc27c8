//! How often each cause is named, and how often a correct model is blamed. Run it with `./dev bench verdicts`.
//!
//! Every misnamed cause and false alarm is written to stderr, with its model and input. With `--all`, so is every
//! bug that was not named. `--quick` makes a fifth as many runs, and none of a pretrained model but MiniLM.
//! `--explain` stops after the first table.

mod judge;
mod own;
mod scenes;

use attnscope::internal::diagnosis::catalogue;
use attnscope::{Bug, Finding, Model};
use judge::Outcome;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scenes::Scene;

const EVIDENCE: [&str; 3] = ["In a run", "From the maps alone", "By comparison"];
const OUTCOMES: [Outcome; 4] = [Outcome::Named, Outcome::Noticed, Outcome::Misnamed, Outcome::Missed];

struct Group {
    name: &'static str,
    /// Empty where each scene has a new untrained model.
    models: Vec<Model>,
    correct_runs: usize,
    runs_for_each_bug: usize,
}

impl Group {
    fn scene(&self, random: &mut ChaCha8Rng) -> Scene {
        let model = self.models.choose(random).cloned().unwrap_or_else(|| scenes::untrained(random));
        scenes::scene(&model, random)
    }
}

fn main() {
    own::print_table();
    if has_flag("--explain") {
        return;
    }
    let mut groups = [
        Group { name: "Untrained", models: Vec::new(), correct_runs: 8000, runs_for_each_bug: 150 },
        Group { name: "Trained here", models: scenes::trained(), correct_runs: 1500, runs_for_each_bug: 43 },
        Group { name: "Pretrained", models: scenes::pretrained(), correct_runs: 500, runs_for_each_bug: 7 },
    ];
    if has_flag("--quick") {
        groups[2].models.truncate(1);
        for group in &mut groups {
            group.correct_runs /= 5;
            group.runs_for_each_bug /= 5;
        }
    }
    print_false_alarms(&groups);
    print_causes(&groups);
}

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

fn complain(what: &str, scene: &Scene, faults: &[Finding]) {
    let faults: Vec<String> =
        faults.iter().map(|fault| format!("{} {:?}: {}", fault.rule, fault.cause, fault.message)).collect();
    eprintln!("{what}: {faults:?}\n  {}", scene.description);
}

fn print_false_alarms(groups: &[Group]) {
    println!(
        "\n## False alarms on correct models\n\n| Models | {} |\n| --- | ---: | ---: | ---: |",
        EVIDENCE.join(" | ")
    );
    for group in groups {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut tried = [0; 3];
        let mut alarms = [0; 3];
        for _ in 0..group.correct_runs {
            let scene = group.scene(&mut random);
            for (kind, faults) in judge::correct(&scene).each().into_iter().enumerate() {
                let Some(faults) = faults else { continue };
                tried[kind] += 1;
                if !faults.is_empty() {
                    alarms[kind] += 1;
                    complain(&format!("False alarm. {}. {}", group.name, EVIDENCE[kind]), &scene, faults);
                }
            }
        }
        let cells: Vec<String> =
            alarms.iter().zip(tried).map(|(alarms, tried)| format!("{alarms} of {tried}")).collect();
        println!("| {} | {} |", group.name, cells.join(" | "));
    }
}

fn print_causes(groups: &[Group]) {
    println!("\n## Planted bugs: named / only noticed / misnamed / missed\n");
    println!("| Cause | {} |\n| --- | --- | --- | --- |", EVIDENCE.join(" | "));
    let mut totals = [[0; 4]; 3];
    for entry in catalogue::entries() {
        let Some(bug) = entry.bug() else { continue };
        let counts = count_outcomes(groups, bug);
        print_row(&format!("`{bug}`"), counts);
        for (total, count) in totals.as_flattened_mut().iter_mut().zip(counts.as_flattened()) {
            *total += count;
        }
    }
    print_row("All", totals);
}

/// [kind of evidence][outcome]. A third of the bugs are in one layer only.
fn count_outcomes(groups: &[Group], bug: Bug) -> [[usize; 4]; 3] {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut counts = [[0; 4]; 3];
    for group in groups {
        for _ in 0..group.runs_for_each_bug {
            let scene = group.scene(&mut random);
            let layer = random.random_range(0..scene.model.config().layers);
            let layer = (random.random_ratio(1, 3) && catalogue::entry(bug).fits_one_layer()).then_some(layer);
            let Some(faults) = judge::planted(&scene, bug, layer) else { continue };
            for (kind, faults) in faults.each().into_iter().enumerate() {
                let Some(faults) = faults else { continue };
                let outcome = judge::outcome(bug, faults);
                let column = OUTCOMES.iter().position(|&known| known == outcome).expect("every outcome is listed");
                counts[kind][column] += 1;
                if outcome == Outcome::Misnamed || (has_flag("--all") && outcome != Outcome::Named) {
                    complain(&format!("{outcome:?} {bug} in layer {layer:?}. {}", EVIDENCE[kind]), &scene, faults);
                }
            }
        }
    }
    counts
}

fn print_row(name: &str, counts: [[usize; 4]; 3]) {
    let cells = counts.map(|outcomes| outcomes.map(|count| count.to_string()).join(" / "));
    println!("| {name} | {} |", cells.join(" | "));
}
