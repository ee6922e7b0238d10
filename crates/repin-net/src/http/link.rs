//! The `Link` header (RFC 8288).

/// The target of the link whose relation is `next`.
pub(super) fn next(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let mut quoted = false;
        let mut split = |at: char, c: char| {
            quoted ^= c == '"';
            c == at && !quoted
        };
        let (parameters, others) = after.split_once(|c| split(',', c)).unwrap_or((after, ""));
        if parameters.split(|c| split(';', c)).any(is_next) {
            return Some(target);
        }
        rest = others;
    }
}

fn is_next(parameter: &str) -> bool {
    parameter.split_once('=').is_some_and(|(name, value)| {
        let mut relations = value.trim().trim_matches('"').split_whitespace();
        name.trim().eq_ignore_ascii_case("rel") && relations.any(|r| r.eq_ignore_ascii_case("next"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_next_link() {
        for (header, expected) in [
            (r#"</a?last=1>; rel="next""#, Some("/a?last=1")),
            ("</a>;rel=next", Some("/a")),
            (r#"</p>; rel="previous", </n?x=1,2>; REL="last Next""#, Some("/n?x=1,2")),
            (r#"</p>; title="a, <b>; rel=next"; rel=prev, </n>; rel=next"#, Some("/n")),
            (r#"</p>; rel="previous""#, None),
            ("</cut", None),
            ("", None),
        ] {
            assert_eq!(super::next(header), expected, "{header}");
        }
    }
}
