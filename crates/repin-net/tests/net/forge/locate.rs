//! Which API and which token belong to a remote. No test here sends a request beyond loopback.

use std::assert_matches;

use repin_net::forge::{ForgeError, ForgeKind, Location};
use repin_net::http::{Http, Proxy, Transport, Url};
use repin_source::RemoteUrl;
use repin_testkit::fake::{Fake, Response};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{environment, probe};

type Variables<'a> = &'a [(&'a str, &'a str)];

async fn find(
    remote: &str,
    kind: Option<ForgeKind>,
    url: Option<&str>,
    variables: Variables<'_>,
) -> Result<Location, ForgeError> {
    // Should a probe be sent after all, it ends at this proxy.
    let proxy = Fake::start(|_| Response::status(403));
    let transport = Transport {
        proxy: Some(Proxy { address: proxy.url().into(), login: None }),
        ..Transport::default()
    };
    let http = Http::default().with(&transport).unwrap();
    let (remote, url) =
        (RemoteUrl::parse(remote).unwrap(), url.map(|url| Url::parse(url).unwrap()));
    let location =
        Location::find(&http, &remote, kind, url.as_ref(), &environment(variables)).await;
    assert_eq!(http.requests(), 0);
    location
}

fn shown(location: &Location) -> String {
    format!("{} {} {}", location.kind, location.api, location.repository)
}

#[tokio::test]
async fn known_hosts_and_ci_jobs_need_no_request() {
    let actions = [("GITHUB_API_URL", "https://git.acme.test/api/v3")];
    let gitea_actions = [("GITHUB_API_URL", "https://git.acme.test/git/api/v1")];
    let pipeline = [("CI_API_V4_URL", "https://git.acme.test:8443/lab/api/v4")];
    let cases: [(&str, Variables, &str); 8] = [
        ("git@github.com:Acme/fleet.git", &actions, "GitHub https://api.github.com/ Acme/fleet"),
        ("ssh://git@ssh.github.com:443/a/b", &[], "GitHub https://api.github.com/ a/b"),
        ("https://acme.ghe.com/a/b", &[], "GitHub https://api.acme.ghe.com/ a/b"),
        ("https://me:pw@gitlab.com/a/b/c.git", &[], "GitLab https://gitlab.com/api/v4 a/b/c"),
        ("git@codeberg.org:a/b", &[], "Gitea https://codeberg.org/api/v1 a/b"),
        ("git@git.acme.test:a/b", &actions, "GitHub https://git.acme.test/api/v3 a/b"),
        (
            "https://git.acme.test/git/a/b",
            &gitea_actions,
            "Gitea https://git.acme.test/git/api/v1 a/b",
        ),
        (
            "https://git.acme.test:8443/lab/a/b/c",
            &pipeline,
            "GitLab https://git.acme.test:8443/lab/api/v4 a/b/c",
        ),
    ];
    for (remote, variables, expected) in cases {
        assert_eq!(shown(&find(remote, None, None, variables).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn the_kind_and_address_can_be_given() {
    let remote = "ssh://git@ssh.acme.test:2222/a/b.git";
    let given = |kind, url| find(remote, kind, url, &[]);
    let gitlab = given(Some(ForgeKind::GitLab), None).await.unwrap();
    assert_eq!(shown(&gitlab), "GitLab https://ssh.acme.test/api/v4 a/b");
    let gitea = given(None, Some("https://git.acme.test/api/v1/")).await.unwrap();
    assert_eq!(shown(&gitea), "Gitea https://git.acme.test/api/v1 a/b");
    let plain = given(Some(ForgeKind::Gitea), Some("http://git.acme.test")).await;
    assert_matches!(plain, Err(ForgeError::PlainHttp(_)));
    assert_matches!(find("/srv/a/b.git", None, None, &[]).await, Err(ForgeError::Unknown { .. }));
    let unsupported = find("git@bitbucket.org:a/b", None, None, &[]).await.unwrap_err();
    assert!(unsupported.to_string().contains("--push-branch"));
}

#[tokio::test]
async fn a_probe_carries_no_credentials_and_reads_a_refusal() {
    let private = Fake::start(|request| match request.path.as_str() {
        "/git/api/v1/version" => Response::status(403)
            .with_json(&json!({"message": "Only signed in user is allowed to call APIs."})),
        _ => Response::status(404),
    });
    let location = probe(&format!("http://me:pw@{}/git/a/b.git", private.host())).await;
    assert_eq!(shown(&location), format!("Gitea {}/git/api/v1 a/b", private.url()));

    let remote = RemoteUrl::parse(&format!("{}/a/b", private.url())).unwrap();
    let unknown = Location::find(&Http::default(), &remote, None, None, &environment(&[])).await;
    assert!(unknown.unwrap_err().to_string().contains("--forge"));
    assert!(private.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[tokio::test]
async fn a_token_goes_only_to_its_own_host() {
    let tokens = [("GITHUB_TOKEN", "hub"), ("GITLAB_TOKEN", "lab\n"), ("GITEA_TOKEN", "tea")];
    let (hub, lab, tea) = (ForgeKind::GitHub, ForgeKind::GitLab, ForgeKind::Gitea);
    let own = [("GITHUB_SERVER_URL", "https://git.acme.test"), ("GITLAB_HOST", "git.acme.test")];
    let cases: [(ForgeKind, &str, Variables, Option<&str>); 11] = [
        (hub, "github.com", &[], Some("hub")),
        (hub, "github.com", &own, None),
        (hub, "git.acme.test", &[], None),
        (hub, "git.acme.test", &own, Some("hub")),
        (lab, "gitlab.com", &[], Some("lab")),
        (lab, "gitlab.com", &own, None),
        (lab, "git.acme.test", &[], None),
        (lab, "git.acme.test", &own, Some("lab")),
        (tea, "git.acme.test", &[], Some("tea")),
        (tea, "other.test", &own, None),
        (hub, "git.acme.test", &[("REPIN_FORGE_TOKEN", "any")], Some("any")),
    ];
    for (kind, host, more, expected) in cases {
        let location = find(&format!("git@{host}:a/b"), Some(kind), None, &[]).await.unwrap();
        let token = location
            .token(&Http::default(), &environment(&[&tokens, more].concat()))
            .await
            .unwrap();
        assert_eq!(
            token.as_ref().map(ExposeSecret::expose_secret),
            expected,
            "{kind} {host} {more:?}"
        );
    }
}
