//! Asks `helm template` what Go makes of a template.

use std::fs;
use std::process::Command;

use serde_json::Value as Json;

/// The result of `expression` for each of `cases`, which it sees as `.`; or Helm's complaint.
pub fn ask(expression: &str, cases: Json) -> Result<Vec<Json>, String> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: oracle, version: 1.0.0}");
    write("values.yaml", &serde_json::json!({ "cases": cases }).to_string());
    let each =
        format!("{{{{range .Values.cases}}}}#= {{{{ {expression} | toJson }}}}\n{{{{end}}}}");
    write("templates/out.yaml", &format!("kind: Out\n{each}"));
    let output = Command::new("helm").arg("template").arg(chart.path()).output();
    let output = output.expect("helm is on PATH");
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    let output = String::from_utf8(output.stdout).unwrap();
    let answers = output.lines().filter_map(|line| line.strip_prefix("#= "));
    let answers: Vec<Json> = answers.map(|json| serde_json::from_str(json).unwrap()).collect();
    assert_eq!(answers.len(), cases.as_array().unwrap().len());
    Ok(answers)
}

/// One of the words of `choices`, where `∅` is the empty one.
pub fn pick<'a>(random: &mut fastrand::Rng, choices: &'a str) -> &'a str {
    let word = random.choice(choices.split(' ').collect::<Vec<_>>()).unwrap();
    if word == "∅" { "" } else { word }
}

pub fn assert_none_differ(differences: &[String]) {
    let first = &differences[..differences.len().min(30)];
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), first.join("\n"));
}
