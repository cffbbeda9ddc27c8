//! Saved attention that was rebuilt from public bug reports.

use attnscope::{Level, Rule, import_attention};
use serde_json::Value;

use crate::support::*;

#[test]
fn every_report_gets_its_cause() {
    let mut wrong = Vec::new();
    for case in json::<Vec<Value>>("reports/cases.json") {
        let name = case["file"].as_str().unwrap();
        let want = case["want"].as_str().unwrap();
        let imported = import_attention(&fixture(&format!("reports/{name}")), &parse(&case["options"]));
        if want == "refused" {
            assert_refused(imported, "bad-file", &[name]);
            continue;
        }
        let report = imported.unwrap().report();
        let first = &report.findings.first();
        let holds = match want {
            "clean" => report.level == Level::Ok,
            "no-error" => report.level != Level::Error,
            "noticed" => report.level != Level::Ok,
            cause => first
                .is_some_and(|first| first.cause.is_some_and(|named| named.name() == cause) && first.code.is_some()),
        };
        let is_saturated = report.findings.iter().any(|finding| finding.rule == Rule::Saturated);
        if !holds || is_saturated {
            wrong.push(format!("{name}: {:#?}", report.findings));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
