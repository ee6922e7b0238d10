//! Lists and digests from the real docker-registry and the real Gitea, however they are reached.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use repin_net::http::{Http, Limits, Proxy, Transport};
use repin_net::{Login, Options, Registries};
use repin_policy::{Fact, ScanErrorKind};
use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::run;
use repin_testkit::gitea::{self, Gitea};
use repin_testkit::registry::{Certificates, Image, PASSWORD, Registry, Settings, Tls, USER};

use super::support::*;

#[tokio::test]
async fn each_repository_costs_one_request() {
    let registry = Registry::start();
    registry.seed("app0", ["1.1.0", "1.0.0", "latest"]);
    (1..50).for_each(|n| registry.alias("app0", &format!("app{n}")));
    let needs = many(&registry.host(), 50);
    let (registries, done) = (anonymous(), AtomicUsize::new(0));
    let twice = [needs.clone(), needs.clone()].concat();
    let facts = registries.answer(twice, || _ = done.fetch_add(1, SeqCst)).await;

    assert_eq!((facts.len(), done.into_inner(), registries.requests()), (50, 50, 50));
    for (need, fact) in needs.iter().zip(facts) {
        let Fact::Tags(subject, Ok(list)) = fact else { panic!("{fact:?}") };
        assert_eq!(&subject, need.subject());
        assert!(list.iter().eq(["1.0.0", "1.1.0", "latest"]));
    }
}

#[tokio::test]
async fn scanning_can_be_spawned() {
    let registries = anonymous();
    let task = async move { tags(&registries, &under("gone", &image("localhost", "a"))).await };
    assert_says(tokio::spawn(task).await.unwrap().unwrap_err(), "no login named gone");
}

#[tokio::test]
async fn a_list_of_exactly_one_page_is_whole() {
    let registry = Registry::start();
    let digest = registry.push("app", "0", &Image::default());
    (1..1000).for_each(|n| registry.tag("app", &n.to_string(), &digest));
    let (registries, app) = (anonymous(), image(registry.host(), "app"));
    for requests in [2, 3] {
        assert_eq!(tags(&registries, &app).await.unwrap().len(), 1000);
        assert_eq!(registries.requests(), requests);
    }
}

#[tokio::test]
async fn a_digest_is_the_one_that_crane_sees() {
    let registry = Registry::start();
    registry.push("app", "one", &Image::default());
    registry.push(
        "app",
        "two",
        &Image { platforms: &["linux/amd64", "linux/arm64"], ..Image::default() },
    );
    let (registries, app) = (anonymous(), image(registry.host(), "app"));
    for tag in ["one", "two"] {
        let expected = run(Command::new("crane").args(["digest", &format!("{}:{tag}", app.image)]));
        assert_eq!(digest(&registries, &app, tag).await.unwrap().as_str(), expected);
    }
    assert_eq!(registries.requests(), 2);

    assert_eq!(digest(&registries, &app, "none").await.unwrap_err().kind, ScanErrorKind::NotFound);
    assert_says(digest(&registries, &app, "../x").await.unwrap_err(), "is not a tag");
    let error = tags(&registries, &image(registry.host(), "none")).await.unwrap_err();
    assert_eq!(error.kind, ScanErrorKind::NotFound);
    assert_says(error, "repository name not known");
}

#[tokio::test]
async fn a_missing_or_bad_digest_header_leads_to_hashing() {
    let expected = "sha256:fdbdcd12a9687e09000b694f75c25de04be151d880560d5a88d62b5f39b2f0e7";
    for head in [200, 405].map(Response::status) {
        for head in [head.clone(), head.header("docker-content-digest", "sha256:x # oops")] {
            let server = Fake::start(move |request| match (&*request.method, &*request.path) {
                ("HEAD", _) => head.clone(),
                (_, "/v2/app/manifests/1") => Response::status(200).body(r#"{"manifests": []}"#),
                _ => Response::status(200).body("<html>Sign in</html>"),
            });
            let app = image(server.host(), "app");
            assert_eq!(digest(&anonymous(), &app, "1").await.unwrap().as_str(), expected);
            assert_says(digest(&anonymous(), &app, "2").await.unwrap_err(), "not JSON");
        }
    }
}

#[tokio::test]
async fn a_restarted_registry_is_found_again() {
    let mut registry = Registry::start();
    registry.seed("app", ["1"]);
    let http = Http::new(Limits { rest: Duration::ZERO, ..quick() });
    let registries = Registries::new(Options { http, ..Home::new().options() });
    let app = image(registry.host(), "app");
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1"]);
    registry.stop();
    assert_eq!(tags(&registries, &app).await.unwrap_err().kind, ScanErrorKind::Temporary);
    registry.restart();
    registry.seed("app", ["2"]);
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1", "2"]);
}

#[tokio::test]
async fn a_dead_registry_fails_fast_and_alone() {
    let (live, mut dead) = (Registry::start(), Registry::start());
    live.seed("app0", ["1"]);
    dead.stop();
    let registries = anonymous();
    let facts =
        registries.answer([many(&dead.host(), 3000), many(&live.host(), 1)].concat(), || ()).await;
    assert!(
        facts[..3000].iter().all(|fact| fact.error().unwrap().kind == ScanErrorKind::Temporary)
    );
    assert_says(facts[2999].error().unwrap(), "cannot connect");
    assert_eq!(facts[3000].error(), None);
    assert!(registries.requests() < 300, "{}", registries.requests());
}

#[tokio::test]
async fn a_far_registry_is_asked_many_things_at_once() {
    let server = Fake::start(|_| listing(["1"]).after(Duration::from_millis(100)));
    let facts = anonymous().answer(many(&server.host(), 200), || ()).await;
    assert!(facts.iter().all(|fact| fact.error().is_none()));
    assert!((8..=32).contains(&server.busiest()), "{}", server.busiest());
}

#[tokio::test]
async fn a_private_ca_is_needed_and_found_in_certs_d() {
    for tls in [Tls::PrivateCa, Tls::SelfSigned] {
        let registry = Registry::start_with(Settings { tls: Some(tls), password: true });
        registry.seed("app", ["1"]);
        let (host, app) = (registry.host(), image(registry.host(), "app"));
        let home = Home::new().docker(auths(&host, USER, PASSWORD));
        let ca = format!(".docker/certs.d/{host}/ca.crt");

        let error = tags(&home.registries(), &app).await.unwrap_err();
        assert_says(&error, "no trusted CA signed it");
        assert_says(error.help.unwrap(), &ca);
        let home = home.file(&ca, Certificates::new(&[]).read("ca.crt"));
        assert_says(
            tags(&home.registries(), &app).await.unwrap_err(),
            "certificate is not accepted",
        );

        let as_saved = registry.certificates().read("ca.crt").replace('\n', "\r\n");
        let home = home.file(&ca, format!("\u{feff}{as_saved}"));
        let registries = home.registries();
        assert_eq!(tags(&registries, &app).await.unwrap(), ["1"]);
        // Plain HTTP, the challenge and the list; from then on, the list alone.
        assert_eq!(registries.requests(), 3);
        tags(&registries, &app).await.unwrap();
        assert_eq!(registries.requests(), 4);
    }
}

#[tokio::test]
async fn a_client_certificate_comes_from_certs_d_or_the_login() {
    let registry = Registry::start_with(Settings { tls: Some(Tls::Mutual), password: false });
    registry.seed("app", ["1"]);
    let [ca, chain, key] =
        ["ca.crt", "tls.crt", "tls.key"].map(|f| registry.certificates().read(f));
    let folder = format!(".config/containers/certs.d/{}", registry.host());
    let home = Home::new()
        .file(&format!("{folder}/ca.crt"), &ca)
        .file(&format!("{folder}/client.cert"), &chain)
        .file(&format!("{folder}/client.key"), &key);
    let (registries, app) = (home.registries(), image(registry.host(), "app"));
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1"]);

    let mut login = Login::default();
    login.transport.ca = Some(ca);
    registries.set_login("bare", login.clone()).unwrap();
    login.transport.identity = Some((chain + &key).into());
    registries.set_login("known", login).unwrap();
    assert_eq!(tags(&registries, &under("known", &app)).await.unwrap(), ["1"]);
    tags(&registries, &under("bare", &app)).await.unwrap_err();
}

#[tokio::test]
async fn a_proxy_gets_its_own_password_and_the_name_is_still_checked() {
    let registry = Registry::start_secure();
    registry.seed("app", ["1"]);
    let proxy = Fake::tunnel(registry.port());
    let mut login = login("localhost:1", USER, PASSWORD);
    login.transport = Transport {
        ca: Some(registry.certificates().read("ca.crt")),
        proxy: Some(Proxy { address: proxy.url().into(), login: Some(("me".into(), "pw".into())) }),
        identity: None,
    };
    let mirrors = vec!["mirrored.test=https://localhost:1".parse().unwrap()];
    let registries = Registries::new(Options { mirrors, ..Home::new().options() });
    registries.set_login("team", login).unwrap();

    assert_eq!(
        tags(&registries, &under("team", &image("mirrored.test", "app"))).await.unwrap(),
        ["1"]
    );
    let connect = &proxy.requests()[0];
    assert_eq!((&*connect.method, &*connect.path), ("CONNECT", "localhost:1"));
    assert_eq!(connect.header("proxy-authorization").unwrap(), basic("me", "pw"));
    let error =
        tags(&registries, &under("team", &image("registry.test", "app"))).await.unwrap_err();
    assert_says(error, "not valid for name");
}

#[tokio::test]
async fn plain_http_beyond_loopback_needs_insecure() {
    let proxy = Fake::start(|request| match &*request.path {
        "http://registry.test/v2/app/tags/list" => listing(["1"]),
        _ => Response::status(502),
    });
    let http = Http::new(quick()).with(&through(&proxy)).unwrap();
    let registries = Registries::new(Options { http, ..Home::new().options() });
    let mut app = image("registry.test", "app");
    tags(&registries, &app).await.unwrap_err();
    assert!(proxy.requests().iter().all(|request| request.method == "CONNECT"));
    app.access.insecure = true;
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1"]);
}

#[tokio::test]
async fn a_mirror_is_asked_in_place_of_the_registry_and_never_the_reverse() {
    let original = Fake::start(|_| listing(["original"]));
    let mirror = Registry::start();
    mirror.seed("registry.test/acme/app", ["all"]);
    mirror.seed("cache/app", ["one"]);
    let mirrors = [mirror.url(), format!("{}={}/cache", original.host(), mirror.url())];
    let mirrors = mirrors.iter().map(|mirror| mirror.parse().unwrap()).collect();
    let registries = Registries::new(Options { mirrors, ..Home::new().options() });

    assert_eq!(tags(&registries, &image("registry.test", "acme/app")).await.unwrap(), ["all"]);
    assert_eq!(tags(&registries, &image(original.host(), "app")).await.unwrap(), ["one"]);
    tags(&registries, &image(original.host(), "other")).await.unwrap_err();
    assert!(original.requests().is_empty());
}

#[tokio::test]
async fn gitea_wants_a_token_and_ends_its_list_with_an_empty_page() {
    let gitea = Gitea::shared();
    gitea.create_private_owner("scanned");
    let source = Registry::start();
    let pushed = source.push("app", "1.0.0", &Image::default());
    let (host, app) = (gitea.host(), image(gitea.host(), "scanned/app"));
    let home = Home::new().docker(auths(&host, gitea::USER, gitea.token()));
    for tag in ["1.0.0", "1.1.0", "2.0.0"] {
        let (from, to) = (format!("{}/app:1.0.0", source.host()), format!("{}:{tag}", app.image));
        run(Command::new("crane")
            .args(["copy", &from, &to])
            .env("DOCKER_CONFIG", home.path(".docker")));
    }

    let registries = home.registries();
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1.0.0", "1.1.0", "2.0.0"]);
    // The challenge, the token, the page and the empty page.
    assert_eq!(registries.requests(), 4);
    assert_eq!(digest(&registries, &app, "1.1.0").await.unwrap().as_str(), pushed);
    assert_eq!(registries.requests(), 5);

    assert_eq!(tags(&anonymous(), &app).await.unwrap_err().kind, ScanErrorKind::Denied);
    let wrong = Home::new().docker(auths(&host, gitea::USER, "wrong"));
    assert_says(tags(&wrong.registries(), &app).await.unwrap_err(), "refused the credentials from");
}
