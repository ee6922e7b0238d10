use fastrand::Rng;
use repin_gosyntax::Pattern;
use serde_json::json;

use crate::helm::{ask, assert_none_differ, pick};

const PIECES: &str = r"a b A 1 - . . _ é \. \- \d \d \D \w \W \s \b \B \A \z ^ $ | * + + ? *? +? {2} {1,} {1,2} {,2} {2,1} {01} {x} { } ] ( ( ) ) (a) (\d+) (b|) (?:a|b) (?P<n>\w) (?<n>-) (?P<ts>\d+) (?i)a (?i:a) (?U). (?s-i:.) (?-) (?=a) [a-z] [^a] [\w-.] [a[b] [a&&b] [+--] [a~~b] []a] [^]] [a-] [z-a] [\d-z] [a-\d] [[:alpha:]] [[:^digit:]x] [[:x:]] [^\D] [ \Qa.\E \Q+ \101 \1 \0 \x41 \x{61} \xg \< \_ \e \pL \p{Lu} \P{^Lu} \p{Nope} # & ~";
const CHARACTERS: &str = "a a b b A 1 1 2 - . _ é & ~ + , [ ] { } < x";
const TEMPLATES: &str = "$0 <$1> ${1}x $1x $2-$1 $n ${n}_$ts $ts_$n $$1 $ ${ ${1 $01 ${} $-$9 ∅";

fn joined(random: &mut Rng, choices: &str, most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| pick(random, choices)).collect()
}

#[test]
fn go_accepts_matches_and_expands_the_same() {
    let mut random = Rng::with_seed(1);
    let sources: Vec<_> = (0..3000).map(|_| joined(&mut random, PIECES, 4)).collect();
    // With an empty alternative in front, a pattern matches exactly when it compiles.
    let valid = ask(r#"regexMatch (print "|" .) """#, json!(sources)).unwrap();
    let (mut cases, mut ours, mut differences) = (Vec::new(), Vec::new(), Vec::new());
    for (source, valid) in sources.iter().zip(valid) {
        match Pattern::new(source) {
            Ok(pattern) if valid == true => {
                for _ in 0..4 {
                    let text = joined(&mut random, CHARACTERS, 10);
                    let template = pick(&mut random, TEMPLATES);
                    ours.push(json!([
                        pattern.is_match(&text),
                        pattern.replace_all(&text, template)
                    ]));
                    cases.push(json!({"re": source, "text": text, "new": template}));
                }
            }
            Err(_) if valid == false => {}
            result => differences.push(format!("{source}: {result:?}")),
        }
    }
    assert!(ours.iter().filter(|result| result[0] == true).count() > 1000);
    let go = ask("list (regexMatch .re .text) (regexReplaceAll .re .text .new)", json!(cases));
    for ((case, ours), go) in cases.iter().zip(ours).zip(go.unwrap()) {
        differences.extend((ours != go).then(|| format!("{case}: {ours}, in Go {go}")));
    }
    assert_none_differ(&differences);
}

#[test]
fn expanding_keeps_only_the_template() {
    let pattern = Pattern::new(r"main-[0-9a-f]+-(?P<ts>\d+)").unwrap();
    assert_eq!(pattern.expand("x-main-abc-17-y", "<$ts>").as_deref(), Some("<17>"));
    assert_eq!(pattern.expand("other", "$ts"), None);
    assert_eq!(pattern.missing_group("$ts ${1} $0 $ts_x $2"), Some("ts_x"));
}

#[test]
fn errors_name_the_cause() {
    let reason = |source: &str| Pattern::new(source).unwrap_err().reason;
    assert!(reason("^(?!rc)").contains("look-ahead"));
    assert!(reason("*-alpine").contains("`.*`"));
    assert!(reason(&format!("{}a{}", "(".repeat(100_000), ")".repeat(100_000))).contains("nest"));
}
