//! Bearer tokens: when they are fetched, kept and renewed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use repin_policy::{Need, ScanErrorKind};
use repin_testkit::fake::{Fake, Request, Response};
use serde_json::{Value, json};

use super::support::*;

/// A registry whose token service answers with `grant`, and that takes the token that `valid` names.
fn registry(
    grant: impl Fn(&Request) -> Value + Send + Sync + 'static,
    valid: impl Fn(&Request) -> String + Send + Sync + 'static,
) -> Fake {
    Fake::start(move |request| match request.header("authorization") {
        _ if request.path == "/token" => Response::json(&grant(request)),
        Some(shown) if shown == format!("Bearer {}", valid(request)) => {
            listing(["1"]).header("docker-content-digest", DIGEST)
        }
        _ => challenge(r#"Negotiate, Basic realm="x", Bearer realm="/token",service="a,b""#),
    })
}

fn grants(server: &Fake) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.path == "/token").collect()
}

#[tokio::test]
async fn each_repository_gets_one_token_for_its_own_scope() {
    let server = registry(
        |request| json!({"token": "", "access_token": request.param("scope"), "expires_in": 300}),
        |request| format!("repository:{}:pull", request.path.split('/').nth(2).unwrap()),
    );
    let home = Home::new().docker(auths(&server.host(), "me", "pw"));
    let mut needs = many(&server.host(), 100);
    needs.extend(["1", "2"].map(|tag| Need::Digest(image(server.host(), "app7"), tag.into())));
    let facts = home.registries().answer(needs, || ()).await;

    assert!(facts.iter().all(|fact| fact.error().is_none()));
    assert_eq!(grants(&server).len(), 100);
    for grant in grants(&server) {
        assert_eq!(grant.param("service").unwrap(), "a,b");
        assert_eq!(grant.header("authorization").unwrap(), basic("me", "pw"));
    }
}

#[tokio::test]
async fn a_refused_token_is_renewed_once() {
    let (issued, taken) = (Arc::new(AtomicUsize::new(1)), Arc::new(AtomicUsize::new(1)));
    let server = {
        let (issued, taken) = (issued.clone(), taken.clone());
        registry(
            move |_| json!({"token": issued.load(SeqCst).to_string()}),
            move |_| taken.load(SeqCst).to_string(),
        )
    };
    let (registries, app) = (anonymous(), image(server.host(), "app"));
    tags(&registries, &app).await.unwrap();
    issued.store(2, SeqCst);
    taken.store(2, SeqCst);
    tags(&registries, &app).await.unwrap();
    assert_eq!(grants(&server).len(), 2);

    taken.store(3, SeqCst);
    assert_eq!(tags(&registries, &app).await.unwrap_err().kind, ScanErrorKind::Denied);
    assert_eq!(grants(&server).len(), 3);
}

#[tokio::test]
async fn an_expired_token_is_not_shown() {
    let server = registry(|_| json!({"token": "t", "expires_in": 1}), |_| "t".into());
    let (registries, app) = (anonymous(), image(server.host(), "app"));
    tags(&registries, &app).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    tags(&registries, &app).await.unwrap();
    assert_eq!((grants(&server).len(), server.requests().len()), (2, 5));
}

#[tokio::test]
async fn an_identity_token_is_traded_and_a_registry_token_is_shown() {
    let server = registry(|_| json!({"access_token": "t"}), |_| "t".into());
    for entry in [json!({"auth": "bWU6", "identitytoken": "a+b"}), json!({"registrytoken": "t"})] {
        let home = Home::new().docker(json!({"auths": {server.host(): entry}}));
        tags(&home.registries(), &image(server.host(), "app")).await.unwrap();
    }
    let [grant] = &grants(&server)[..] else { panic!("one trade") };
    assert_eq!(grant.method, "POST");
    let fields = ["grant_type", "refresh_token", "scope"].map(|name| grant.field(name).unwrap());
    assert_eq!(fields, ["refresh_token", "a+b", "repository:app:pull"]);
}

#[tokio::test]
async fn one_repositorys_challenge_does_not_bind_the_others() {
    let server = Fake::start(|request| match &*request.path {
        "/v2/open/tags/list" => listing(["1"]),
        "/token" => Response::status(401),
        _ => challenge(r#"Bearer realm="/token""#),
    });
    let registries = anonymous();
    tags(&registries, &image(server.host(), "closed")).await.unwrap_err();
    assert_eq!(tags(&registries, &image(server.host(), "open")).await.unwrap(), ["1"]);
}

#[tokio::test]
async fn logins_share_no_token() {
    let server = registry(
        |request| json!({"token": request.header("authorization").unwrap_or("guest")}),
        |_| basic("a", "pw"),
    );
    let (registries, app) = (anonymous(), image(server.host(), "app"));
    for user in ["a", "b"] {
        registries.set_login(user, login(&server.host(), user, "pw")).unwrap();
    }
    tags(&registries, &under("a", &app)).await.unwrap();
    for other in [under("b", &app), app] {
        assert_eq!(tags(&registries, &other).await.unwrap_err().kind, ScanErrorKind::Denied);
    }
}
