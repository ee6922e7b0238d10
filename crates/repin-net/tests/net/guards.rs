//! Times, platforms and labels: from the real registry, and from fakes of the vendors' APIs.

use repin_net::Labels;
use repin_policy::{Fact, Need, ScanErrorKind, Time, TimeKind};
use repin_testkit::fake::{Fake, Request, Response};
use repin_testkit::registry::{Image, Registry};
use serde_json::{Value, json};

use super::support::*;

const BUILT: &str = "2025-03-01T10:00:00.123456789+02:00";
const PUSHED: &str = "2026-01-02T03:04:05Z";
const PUSHED_SECOND: i64 = 1_767_323_045;

fn at(text: &str, kind: TimeKind) -> Option<Time> {
    Some(Time { at: text.parse().unwrap(), kind })
}

#[tokio::test]
async fn an_images_own_time_counts_unless_it_is_a_placeholder() {
    let registry = Registry::start();
    let (registries, app) = (anonymous(), image(registry.host(), "app"));
    for platforms in [&[][..], &["unknown/unknown", "linux/arm64"]] {
        for (created, expected) in [
            (Some(BUILT), at(BUILT, TimeKind::Built)),
            (Some("0001-01-01T00:00:00Z"), None),
            (Some("1970-01-01T00:00:00Z"), None),
            (Some("1980-01-01T00:00:01Z"), None),
            (Some("yesterday"), None),
            (None, None),
        ] {
            registry.push("app", "moving", &Image { created, platforms, labels: &[] });
            assert_eq!(time(&registries, &app, "moving").await.unwrap(), expected, "{created:?}");
        }
    }
}

#[tokio::test]
async fn facts_about_a_tag_share_requests_and_are_kept_by_digest() {
    let registry = Registry::start();
    let (registries, app) = (anonymous(), image(registry.host(), "app"));
    let index = ["linux/amd64", "linux/arm64/v8", "unknown/unknown"];
    for (platforms, offered, requests) in [(&["linux/arm/v7"][..], 1, 3), (&index, 2, 4)] {
        registry.push("app", "1", &Image { created: Some(BUILT), platforms, labels: &[] });
        let needs =
            [Need::Platforms, Need::Time, Need::Digest].map(|need| need(app.clone(), "1".into()));
        for requests in [requests, 1] {
            let before = registries.requests();
            let facts = registries.answer(needs.to_vec(), || ()).await;
            assert_eq!(registries.requests() - before, requests);
            let Fact::Platforms(.., Ok(found)) = &facts[0] else { panic!("{facts:?}") };
            assert!(found.iter().map(ToString::to_string).eq(platforms[..offered].iter().copied()));
        }
    }
}

#[tokio::test]
async fn labels_come_from_the_image() {
    let registry = Registry::start();
    let labels = &[
        ("org.opencontainers.image.source", "https://git.test/app"),
        ("org.opencontainers.image.revision", "abc123"),
        ("org.opencontainers.image.url", " "),
    ];
    registry.push(
        "app",
        "1",
        &Image { labels, platforms: &["linux/amd64", "linux/arm64"], created: None },
    );
    let found = anonymous().labels(&image(registry.host(), "app"), "1").await.unwrap();
    let [source, revision] = ["https://git.test/app", "abc123"].map(|text| Some(text.to_owned()));
    assert_eq!(found, Labels { source, revision, ..Labels::default() });
}

#[tokio::test]
async fn a_manifest_that_does_not_match_its_digest_is_refused() {
    let server = Fake::start(|_| chart().header("docker-content-digest", DIGEST));
    let error = time(&anonymous(), &image(server.host(), "app"), "1").await.unwrap_err();
    assert_says(error, "does not match its digest");
}

/// A Helm chart's manifest, whose time is an annotation.
fn chart_manifest() -> Value {
    json!({
        "config": {"mediaType": "application/vnd.cncf.helm.config.v1+json", "digest": DIGEST},
        "annotations": {"org.opencontainers.image.created": BUILT},
    })
}

fn chart() -> Response {
    Response::json(&chart_manifest())
}

fn chart_digest() -> String {
    let hash = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        chart_manifest().to_string().as_bytes(),
    );
    format!("sha256:{}", hex::encode(hash))
}

/// A vendor's registry, and where and how it tells of the push of `acme/team/app:1`.
struct Vendor {
    host: &'static str,
    realm: &'static str,
    service: &'static str,
    record: String,
    reply: Value,
    authorization: Option<String>,
}

fn vendors(digest: &str) -> Vec<Vendor> {
    let own = chart_digest();
    let token = || Some("Bearer t".to_owned());
    vec![
        Vendor {
            host: "docker.io",
            realm: "/token",
            service: "registry.docker.io",
            record: "hub.docker.com/v2/namespaces/acme/repositories/team/app/tags/1".into(),
            reply: json!({"name": "1", "tag_last_pushed": PUSHED, "digest": digest}),
            authorization: None,
        },
        Vendor {
            host: "quay.test",
            realm: "/v2/auth",
            service: "quay.test",
            record: "quay.test/api/v1/repository/acme/team/app/tag/".into(),
            reply: json!({"tags": [{"name": "1", "start_ts": PUSHED_SECOND, "manifest_digest": digest}]}),
            authorization: None,
        },
        Vendor {
            host: "harbor.test",
            realm: "/service/token",
            service: "harbor-registry",
            record: format!(
                "harbor.test/api/v2.0/projects/acme/repositories/team%252Fapp/artifacts/{own}"
            ),
            reply: json!({"digest": digest, "push_time": BUILT, "tags": [{"name": "1", "push_time": PUSHED}]}),
            authorization: Some(basic("me", "pw")),
        },
        Vendor {
            host: "acme.azurecr.io",
            realm: "/oauth2/token",
            service: "acme.azurecr.io",
            record: "acme.azurecr.io/acr/v1/acme/team/app/_tags/1".into(),
            reply: json!({"tag": {"digest": digest, "createdTime": BUILT, "lastUpdateTime": PUSHED}}),
            authorization: token(),
        },
        Vendor {
            host: "gitlab.test",
            realm: "/jwt/auth",
            service: "container_registry",
            record: "gitlab.test/gitlab/v1/repositories/acme/team/app/tags/list/".into(),
            reply: json!([{"name": "1", "digest": digest, "created_at": BUILT, "published_at": PUSHED}]),
            authorization: token(),
        },
    ]
}

/// Asks for the time of the vendor's image, while its own API answers with `status`.
async fn vendors_time(vendor: Vendor, status: u16) -> Result<Option<Time>, ScanErrorKind> {
    let Vendor { host, realm, service, record, reply, authorization } = vendor;
    let script = move |request: &Request| {
        let shown = request.header("authorization");
        if format!("{}{}", request.header("host").unwrap(), request.path) == record {
            assert_eq!(shown, authorization.as_deref(), "{record}");
            Response::status(status).with_json(&reply)
        } else if request.path == realm {
            Response::json(&json!({"token": "t"}))
        } else if shown == Some("Bearer t") {
            chart().header("docker-content-digest", chart_digest())
        } else {
            challenge(format!(r#"Bearer realm="{realm}",service="{service}""#))
        }
    };
    let hosted = Hosted::start(&[host, "registry-1.docker.io", "hub.docker.com"], script);
    let home = Home::new().docker(auths(host, "me", "pw"));
    let time = time(&hosted.registries(&home), &image(host, "acme/team/app"), "1").await;
    time.map_err(|error| error.kind)
}

#[tokio::test]
async fn a_vendors_push_time_beats_the_images_own() {
    for (digest, status, expected) in [
        (&*chart_digest(), 200, Ok(at(PUSHED, TimeKind::Pushed))),
        (&*chart_digest(), 404, Ok(at(BUILT, TimeKind::Built))),
        (&*chart_digest(), 503, Err(ScanErrorKind::Temporary)),
        (DIGEST, 200, Err(ScanErrorKind::Temporary)),
    ] {
        for vendor in vendors(digest) {
            let host = vendor.host;
            assert_eq!(vendors_time(vendor, status).await, expected, "{host} with {status}");
        }
    }
}

#[cfg(feature = "cloud")]
#[tokio::test]
async fn ecr_tells_its_push_time_to_the_machines_identity() {
    let (host, api) =
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", "api.ecr.eu-west-1.amazonaws.com");
    let described = json!({"imageDetails": [{"imagePushedAt": PUSHED_SECOND as f64 + 0.25}]});
    for (status, reply, expected) in [
        (200, described, Ok(at(PUSHED, TimeKind::Pushed))),
        (400, json!({"__type": "AccessDeniedException"}), Ok(at(BUILT, TimeKind::Built))),
        (400, json!({"__type": "ThrottlingException"}), Err(ScanErrorKind::Temporary)),
    ] {
        let hosted =
            Hosted::start(&[host, api], move |request| match request.header("x-amz-target") {
                Some(_) => Response::status(status).with_json(&reply),
                None => chart().header("docker-content-digest", chart_digest()),
            });
        let home = Home::new().var("AWS_ACCESS_KEY_ID", "ID").var("AWS_SECRET_ACCESS_KEY", "key");
        let time = time(&hosted.registries(&home), &image(host, "team/app"), "1").await;
        assert_eq!(time.map_err(|error| error.kind), expected);

        let asked = hosted.requests_to(api).pop().unwrap();
        assert!(asked.header("x-amz-target").unwrap().ends_with(".DescribeImages"));
        let ids = [json!({"imageDigest": chart_digest()})];
        let body =
            json!({"registryId": "123456789012", "repositoryName": "team/app", "imageIds": ids});
        assert_eq!(asked.body, body.to_string());
    }
}

#[tokio::test]
async fn googles_listing_gives_every_tags_time_at_once() {
    let server = Fake::start(|request| match &*request.path {
        "/v2/app/tags/list" => {
            let upload =
                json!({"timeCreatedMs": "0", "timeUploadedMs": format!("{PUSHED_SECOND}000")});
            Response::json(&json!({"child": [], "manifest": {DIGEST: upload}, "tags": ["1", "2"]}))
        }
        _ => Response::status(200).header("docker-content-digest", DIGEST),
    });
    let (registries, app) = (anonymous(), image(server.host(), "app"));
    tags(&registries, &app).await.unwrap();
    let needs = ["1", "2"].map(|tag| Need::Time(app.clone(), tag.into()));
    let expected =
        ["1", "2"].map(|t| Fact::Time(app.clone(), t.into(), Ok(at(PUSHED, TimeKind::Pushed))));
    assert_eq!(registries.answer(needs.to_vec(), || ()).await, expected);
    assert_eq!(registries.requests(), 4);
}
