use std::time::Duration;

use repin_gosyntax::{Glob, parse_age, parse_duration};

#[test]
fn durations_read_as_in_go() {
    for (text, milliseconds) in
        [("0", 0), ("1m0s", 60_000), ("1.5h30m", 7_200_000), (".5s", 500), ("+2000µs", 2)]
    {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
    }
    for text in ["", "5", "s", ".s", "1.2.3s", "1h5", "1 h", "-1s", "3d", "9999999h"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    assert_eq!(parse_age("1w2d12h"), Ok(Duration::from_secs(228 * 3600)));
}

#[test]
fn globs_match_as_in_go() {
    let cases = [
        ("*", "", true),
        ("apps/*", "apps/a", true),
        ("apps/*", "apps/a/b", false),
        ("**", "a/b", false),
        ("a*b*c/?", "abxbxc/é", true),
        ("a?b", "a/b", false),
        ("*-rc[0-9]", "1-rc-rc2", true),
        ("[^a-c]", "b", false),
        ("[!a]", "!", true),
        (r"\*[\]]", "*]", true),
        ("{a,b}", "a", false),
    ];
    for (glob, text, matches) in cases {
        assert_eq!(Glob::new(glob).unwrap().is_match(text), matches, "{glob} on {text}");
    }
    for glob in ["[", "[]", "[a-]", "[-a]", "a\\", "[^"] {
        assert!(Glob::new(glob).is_err(), "{glob}");
    }
}
