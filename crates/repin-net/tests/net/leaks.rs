//! No secret reaches an error, `Debug` output, or a host that it is not for.

use repin_net::http::{self, Proxy};
use repin_net::{Options, Registries};
use repin_testkit::fake::{Fake, Request, Response};
use serde_json::json;

use super::support::*;

const PASSWORD: &str = "hunter2-password";
const TOKEN: &str = "hunter2-token";

#[track_caller]
fn assert_clean(shown: impl std::fmt::Debug) {
    let (shown, encoded) = (format!("{shown:?}"), basic("me", PASSWORD));
    assert!(!shown.contains("hunter2") && !shown.contains(&encoded[6..]), "{shown}");
}

/// A registry that trades the password for a token, and gives `reply` to those who show it.
fn guarded(reply: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (Fake, Home) {
    let server = Fake::start(move |request| match request.header("authorization") {
        Some(shown) if shown == basic("me", PASSWORD) => Response::json(&json!({"token": TOKEN})),
        Some(shown) if shown.ends_with(TOKEN) => reply(request),
        _ => challenge(r#"Bearer realm="/token""#),
    });
    let home = Home::new().docker(auths(&server.host(), "me", PASSWORD));
    (server, home)
}

#[tokio::test]
async fn a_redirect_to_another_host_carries_no_secret_even_when_challenged() {
    for (asks, works) in [(r#"Bearer realm="/token""#, true), (r#"Basic realm="x""#, false)] {
        let other = Fake::start(move |request| match request.header("authorization") {
            _ if request.path == "/token" => Response::json(&json!({"token": "guest"})),
            Some("Bearer guest") => listing(["1"]),
            _ => challenge(asks),
        });
        let target = format!("{}/list", other.url());
        let (server, home) = guarded(move |_| Response::status(307).header("location", &target));
        let registries = home.registries();
        for _ in 0..2 {
            assert_eq!(tags(&registries, &image(server.host(), "app")).await.is_ok(), works);
        }
        assert!(!other.requests().is_empty());
        assert_clean(other.requests());
    }
}

#[tokio::test]
async fn a_link_to_another_host_is_not_visited() {
    let other = Fake::start(|_| listing(["other"]));
    let link = format!("<{}/v2/app/tags/list?last=1>; rel=next", other.url());
    let (server, home) = guarded(move |request| match request.param("last") {
        None => listing(["1"]).header("link", &link),
        Some(_) => listing(["2"]),
    });
    assert_eq!(tags(&home.registries(), &image(server.host(), "app")).await.unwrap(), ["1", "2"]);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_token_service_cannot_pass_the_secret_on() {
    let other = Fake::start(|_| Response::status(500).body("a private page"));
    let target = other.url();
    let server = Fake::start(move |request| match &*request.path {
        "/token" => Response::status(307).header("location", &target),
        _ => challenge(r#"Bearer realm="/token""#),
    });
    let identity = json!({"auths": {server.host(): {"identitytoken": TOKEN}}});
    for config in [auths(&server.host(), "me", PASSWORD), identity] {
        let home = Home::new().docker(config);
        let error = tags(&home.registries(), &image(server.host(), "app")).await.unwrap_err();
        assert!(!error.message.contains("private page"), "{error}");
    }
    assert_clean(other.requests());
}

#[tokio::test]
async fn an_https_registry_cannot_lead_to_plain_http() {
    for (path, words) in [("realm", "does not use HTTPS"), ("moved", "leads away from HTTPS")] {
        let hosted = Hosted::start(&["registry.test"], |request| match &*request.path {
            "/v2/realm/tags/list" => challenge(r#"Bearer realm="http://registry.test/token""#),
            _ => Response::status(302).header("location", "http://registry.test/v2/"),
        });
        let home = Home::new().docker(auths("registry.test", "me", PASSWORD));
        let registries = hosted.registries(&home);
        assert_says(tags(&registries, &image("registry.test", path)).await.unwrap_err(), words);
        assert_eq!(registries.requests(), 1);
        assert_clean(hosted.requests_to("registry.test"));
    }
}

#[tokio::test]
async fn a_mirror_gets_its_own_credentials_and_not_the_registrys() {
    let (mirror, _) = guarded(|_| listing(["1"]));
    let app = image("registry.test", "app");
    let mirrored = |home: &Home| {
        Registries::new(Options { mirrors: vec![mirror.url().parse().unwrap()], ..home.options() })
    };
    let home = Home::new().docker(auths("registry.test", "me", PASSWORD));
    let registries = mirrored(&home);
    registries.set_login("tenant", login("registry.test", "me", PASSWORD)).unwrap();
    tags(&registries, &app).await.unwrap_err();
    tags(&registries, &under("tenant", &app)).await.unwrap_err();
    assert_clean(mirror.requests());

    let home = home.docker(auths(&mirror.host(), "me", PASSWORD));
    assert_eq!(tags(&mirrored(&home), &app).await.unwrap(), ["1"]);
}

#[tokio::test]
async fn what_a_server_echoes_is_blanked() {
    for status in [200, 400, 401, 429, 500] {
        let echo = move |request: &Request| {
            let shown = request.header("authorization").unwrap_or_default();
            let said = format!("{shown} {PASSWORD}");
            Response::status(status)
                .with_json(&json!({"message": said, "tags": said, "token": [said]}))
        };
        let at_realm = Fake::start(move |request| match &*request.path {
            "/token" => echo(request),
            _ => challenge(r#"Bearer realm="/token""#),
        });
        let realm_home = Home::new().docker(auths(&at_realm.host(), "me", PASSWORD));
        for (server, home) in [guarded(echo), (at_realm, realm_home)] {
            let error = tags(&home.registries(), &image(server.host(), "app")).await.unwrap_err();
            assert_eq!(error.message.contains("***"), status != 200, "{error}");
            assert_clean(error);
        }
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let mut login = login("registry.test", "me", PASSWORD);
    login.transport.identity = Some(TOKEN.into());
    let address = format!("http://me:{PASSWORD}@proxy.test").into();
    login.transport.proxy = Some(Proxy { address, login: Some(("me".into(), PASSWORD.into())) });
    assert_clean(&login);
    assert_clean(anonymous().set_login("tenant", login));
    assert_clean(Home::new().var("AZURE_CLIENT_SECRET", PASSWORD).options());
    let url = format!("https://me:{PASSWORD}@registry.test/?key={TOKEN}").parse().unwrap();
    assert_clean(http::Request::post(url).bearer(&TOKEN.into()).json(&json!(PASSWORD)));
}
