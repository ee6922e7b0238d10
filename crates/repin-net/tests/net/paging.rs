//! Every page of a list, from servers that page in every known way; and lists that decide nothing.

use repin_policy::{Answer, ScanErrorKind};
use repin_testkit::fake::{Fake, Request, Response};
use serde_json::json;

use super::support::*;

/// How a server treats a request for a page.
#[derive(Clone, Copy, Debug)]
struct Habits {
    heeds_n: bool,
    heeds_last: bool,
    cap: usize,
    /// Where it says that the next page is.
    link: Option<&'static str>,
}

const LINKED: Habits =
    Habits { heeds_n: true, heeds_last: true, cap: usize::MAX, link: Some("/v2/app/tags/list") };
const UNLINKED: Habits = Habits { link: None, ..LINKED };

fn page(all: &[String], habits: Habits, request: &Request) -> Response {
    assert_eq!(request.path, "/v2/app/tags/list");
    let last = request.param("last").filter(|_| habits.heeds_last).unwrap_or_default();
    let rest = &all[all.partition_point(|tag| *tag <= last)..];
    let asked = request.param("n").filter(|_| habits.heeds_n).map(|n| n.parse().unwrap());
    let page = &rest[..asked.unwrap_or(usize::MAX).min(habits.cap).min(rest.len())];
    match (habits.link, page.last()) {
        (Some(link), Some(last)) if page.len() < rest.len() => listing(page).header(
            "link",
            format!(r#"<{link}?n=1>; rel="previous", <{link}?n=1000&last={last}>; rel="next""#),
        ),
        _ => listing(page),
    }
}

async fn list(
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> Answer<Vec<String>> {
    let server = Fake::start(script);
    tags(&anonymous(), &image(server.host(), "app")).await
}

fn linked(response: Response, target: impl std::fmt::Display) -> Response {
    response.header("link", format!("<{target}>; rel=next"))
}

#[tokio::test]
async fn every_habit_gives_the_whole_list() {
    for habits in [
        LINKED,
        Habits { cap: 100, ..LINKED },
        Habits { link: Some("list"), ..LINKED },
        Habits { link: Some("/v2/lost-prefix/app/tags/list"), ..LINKED },
        Habits { link: Some("http://localhost:1/v2/app/tags/list"), ..LINKED },
        UNLINKED,
        Habits { cap: 100, ..UNLINKED },
        Habits { cap: 1000, heeds_n: false, ..UNLINKED },
        Habits { cap: 10_000, heeds_n: false, ..UNLINKED },
        Habits { heeds_last: false, ..UNLINKED },
        Habits { heeds_last: false, heeds_n: false, ..UNLINKED },
    ] {
        for count in [0, 1, 99, 100, 101, 199, 999, 1000, 1001, 1999, 2000, 10_000, 10_001] {
            let all: Vec<_> = (0..count).map(|n| format!("t{n:05}")).collect();
            let served = all.clone();
            let listed = list(move |request| page(&served, habits, request)).await;
            assert_eq!(listed.as_ref().map(Vec::len), Ok(count), "{habits:?}");
            assert!(listed.unwrap() == all, "{count} tags, {habits:?}");
        }
    }
}

#[tokio::test]
async fn opaque_cursors_and_empty_pages_are_followed() {
    let listed = list(|request| match (&*request.path, request.param("next_page").as_deref()) {
        ("/pages/3", _) => listing(["c"]),
        (_, None) => linked(listing(["b", "a"]), "?next_page=x%2By%3D"),
        (_, Some("x+y=")) => linked(Response::json(&json!({"tags": null})), "/pages/3"),
        _ => Response::status(400),
    });
    assert_eq!(listed.await.unwrap(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_refused_page_size_is_left_to_the_server() {
    let listed = list(|request| match request.param("n") {
        Some(_) => Response::status(413).with_json(&json!({"errors": [{"code": "TOO_MANY"}]})),
        None => listing(["a"]),
    });
    assert_eq!(listed.await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_full_page_with_no_way_onward_decides_nothing() {
    let listed = list(|request| listing(0..request.param("n").map_or(50, |n| n.parse().unwrap())));
    assert_says(listed.await.unwrap_err(), "no way to the next page");
}

#[tokio::test]
async fn a_list_that_never_ends_is_refused() {
    let listed =
        list(|request| linked(listing([request.index]), format!("?last={}", request.index)));
    assert_says(listed.await.unwrap_err(), "limit of 20000 pages");
}

#[tokio::test]
async fn what_is_no_tag_is_left_out() {
    let body = r#"{"tags": ["\u0031.0", "2.0\nevil: true", "-x", "", "3.0 # x"]}"#;
    assert_eq!(list(move |_| Response::status(200).body(body)).await.unwrap(), ["1.0"]);
}

#[tokio::test]
async fn a_bad_second_page_fails_the_list() {
    for (second, words) in [
        (Response::status(500), "500"),
        (Response::status(404), "did not list app in full"),
        (Response::status(403), "refused"),
        (Response::status(429), "rate limited"),
        (listing(["b", "c"]).cut(), "broke off"),
        (Response::status(200).body(r#"{"tags": ["b", "#).without_length(), "broke off"),
        (Response::status(200).body("<html>"), "not JSON"),
        (Response::json(&json!({"errors": []})), "no list of tags"),
        (Response::json(&json!({"tags": [1]})), "another shape"),
        (linked(listing(["b"]), "?last=a"), "circle"),
        (linked(listing(["a"]), "?last=new"), "same page again"),
        (linked(listing(["b"]), "http://localhost:1/elsewhere"), "another host"),
        (linked(listing(["b"]), "http://["), "no URL"),
    ] {
        let error = list(move |request| match request.param("last") {
            None => linked(listing(["a"]), "?last=a"),
            Some(_) => second.clone(),
        });
        let error = error.await.unwrap_err();
        assert_says(&error, words);
        assert_ne!(error.kind, ScanErrorKind::NotFound);
    }
}
