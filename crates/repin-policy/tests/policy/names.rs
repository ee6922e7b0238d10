use repin_policy::{Digest, ImageName, Reference, TagList, is_tag};

#[test]
fn spellings_of_one_name_are_equal() {
    let cases = [
        ("nginx", "docker.io", "library/nginx"),
        ("index.docker.io/nginx", "docker.io", "library/nginx"),
        ("bitnami/redis", "docker.io", "bitnami/redis"),
        ("GHCR.io/a/b__c/d--e.f", "ghcr.io", "a/b__c/d--e.f"),
        ("localhost/app", "localhost", "app"),
        ("registry:5000/app", "registry:5000", "app"),
        ("[::1]:5000/app", "[::1]:5000", "app"),
    ];
    for (text, host, path) in cases {
        let name = ImageName::parse(text).unwrap();
        assert_eq!((name.host(), name.path()), (host, path));
        assert_eq!(ImageName::parse(name.as_str()), Ok(name));
    }
}

#[test]
fn malformed_names_tags_and_digests_are_refused() {
    let names = [
        "",
        "app:1",
        "a@b",
        "https://a.io/b",
        "a.io/App",
        "a.io/",
        "a.io/../b",
        "a..b",
        "a b",
        "a.io:x/b",
        "${r}/a",
    ];
    for name in names {
        assert!(ImageName::parse(name).is_err(), "{name}");
    }
    for tag in ["", ".a", "-a", "a b", "a\n", "1+2", "é", &"a".repeat(129)] {
        assert!(!is_tag(tag) && TagList::new([tag]).is_err(), "{tag}");
    }
    for digest in ["sha256:abc".to_owned(), format!("sha256:{}", "A".repeat(64)), "a".repeat(64)] {
        assert!(Digest::parse(&digest).is_err(), "{digest}");
    }
}

#[test]
fn a_port_is_no_tag() {
    let cases = [
        ("host:5000/app", "host:5000/app", None, None),
        ("host:5000/app:1@sha256:x", "host:5000/app", Some("1"), Some("sha256:x")),
        ("app@sha256:x", "app", None, Some("sha256:x")),
        ("app:", "app", Some(""), None),
    ];
    for (text, name, tag, digest) in cases {
        assert_eq!(Reference::split(text), Reference { name, tag, digest });
        assert_eq!(Reference::split(text).to_string(), text);
    }
}

#[test]
fn a_list_is_in_order_and_has_each_tag_once() {
    let tags = TagList::new(["b", "a", "c", "b"]).unwrap();
    assert_eq!(tags.iter().collect::<Vec<_>>(), ["a", "b", "c"]);
    assert!(tags.iter().all(|tag| tags.contains(tag)) && !tags.contains("bb"));
}

#[test]
fn a_host_of_one_word_stays_a_host_when_its_name_is_read_again() {
    let name = ImageName::parse("Registry/app").unwrap();
    assert_eq!(ImageName::parse(name.as_str()).unwrap().host(), "Registry");
}

#[test]
fn the_library_of_docker_hub_counts_towards_a_names_length() {
    assert!(ImageName::parse(&"a".repeat(247)).is_ok());
    assert!(ImageName::parse(&"a".repeat(248)).is_err());
}
