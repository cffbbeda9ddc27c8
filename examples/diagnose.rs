//! Runs a tutorial's encoder, and prints what is wrong with it.

use attnscope::{Input, Model, Options, Preset, RunOptions};

fn main() -> attnscope::Result<()> {
    let model = Model::random(&Options { preset: Some(Preset::Pytorch), ..Default::default() })?;
    let trace =
        model.run(&Input::text("The animal didn't cross the street because it was tired"), &RunOptions::default())?;
    let report = trace.report();
    println!("{}", report.verdict);
    for finding in report.findings {
        println!("{}: {} {}", finding.rule, finding.message, finding.advice);
    }
    Ok(())
}
