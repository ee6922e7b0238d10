//! Against a stand-in for GitHub Enterprise Server, written from its REST and GraphQL references.

use std::assert_matches;
use std::sync::Mutex;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use repin_net::forge::{ForgeError, GitHubApp, MergeMethod};
use repin_net::http::Http;
use repin_testkit::fake::{Fake, Request, Response};
use repin_testkit::git::{Sandbox, run};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{PROPOSAL, TOKEN, connect, environment, numbers, probe, strings};

const REPOSITORY: &str = "/api/v3/repos/acme/fleet";

fn pull(number: usize, head: &str, repository: Value) -> Value {
    json!({
        "id": 9000 + number, "number": number, "node_id": format!("PR_{number}"), "state": "open",
        "html_url": format!("https://git.acme.test/acme/fleet/pull/{number}"),
        "title": "Title", "body": null, "merged_at": null,
        "head": {"ref": head, "label": format!("acme:{head}"), "repo": repository},
        "base": {"ref": "main", "label": "acme:main", "repo": {"id": 1}},
    })
}

fn refusal(status: u16, message: &str) -> Response {
    Response::status(status).with_json(&json!({"message": message}))
}

fn list(request: &Request, pulls: &[Value]) -> Response {
    let head = request.param("head");
    let fits = |pull: &&Value| {
        pull["state"] == request.param("state").unwrap()
            && head.as_ref().is_none_or(|head| pull["head"]["label"] == *head)
    };
    let all: Vec<_> = pulls.iter().rev().filter(fits).collect();
    let number = |name, default| request.param(name).map_or(default, |text| text.parse().unwrap());
    let (size, page) = (number("per_page", 30).min(100), number("page", 1));
    let reply = Response::json(&json!(all.chunks(size).nth(page - 1).unwrap_or_default()));
    // GitHub's links name the repository by its id.
    let next =
        format!("</api/v3/repositories/1/pulls?state=open&per_page={size}&page={}>", page + 1);
    if all.len() > page * size {
        reply.header("link", format!("{next}; rel=\"next\""))
    } else {
        reply
    }
}

/// `special` answers first, where it wants to.
fn github(
    pulls: Vec<Value>,
    special: impl Fn(&Request, &mut Vec<Value>) -> Option<Response> + Send + Sync + 'static,
) -> Fake {
    let pulls = Mutex::new(pulls);
    Fake::start(move |request| {
        let pulls = &mut *pulls.lock().unwrap();
        let reply = special(request, pulls).unwrap_or_else(|| answer(request, pulls));
        reply.header("x-github-enterprise-version", "3.17.0")
    })
}

fn answer(request: &Request, pulls: &mut Vec<Value>) -> Response {
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return refusal(401, "Must authenticate to access this API.");
    }
    let (body, path) = (request.json(), request.path.trim_start_matches(REPOSITORY));
    match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[1..]) {
        ("GET", ["pulls"]) => list(request, pulls),
        ("POST", ["pulls"]) => {
            let is_same = |pull: &Value| {
                pull["head"]["ref"] == body["head"] && pull["head"]["repo"]["id"] == 1
            };
            if pulls.iter().any(|pull| pull["state"] == "open" && is_same(pull)) {
                let errors = json!([{"code": "custom", "message": "A pull request already exists for acme:repin/main."}]);
                return Response::status(422)
                    .with_json(&json!({"message": "Validation Failed", "errors": errors}));
            }
            let mut created =
                pull(pulls.len() + 1, body["head"].as_str().unwrap(), json!({"id": 1}));
            (created["title"], created["body"]) = (body["title"].clone(), body["body"].clone());
            pulls.push(created.clone());
            Response::status(201).with_json(&created)
        }
        ("PATCH", ["pulls", number]) => {
            let pull = &mut pulls[number.parse::<usize>().unwrap() - 1];
            pull.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
            Response::json(pull)
        }
        ("POST", ["issues", _, "labels"]) => Response::json(&json!([{"name": body["labels"][0]}])),
        ("POST", ["pulls", _, "requested_reviewers"]) => Response::status(201).with_json(&pulls[0]),
        ("PUT", ["pulls", _, "merge"]) => Response::json(&json!({"merged": true})),
        _ => refusal(404, "Not Found"),
    }
}

fn remote(server: &Fake) -> String {
    format!("{}/acme/fleet.git", server.url())
}

fn sent(server: &Fake, path_end: &str) -> Vec<Value> {
    let writes = server.requests().into_iter().filter(|request| request.method != "GET");
    writes
        .filter(|request| request.path.ends_with(path_end))
        .map(|request| request.json())
        .collect()
}

#[tokio::test]
async fn every_page_is_read_and_forks_are_left_out() {
    let mut pulls =
        vec![pull(1, PROPOSAL.head, json!({"id": 2})), pull(2, PROPOSAL.head, Value::Null)];
    pulls
        .extend((3..=250).map(|number| pull(number, &format!("topic/{number}"), json!({"id": 1}))));
    let server = github(pulls, |_, _| None);
    let forge = connect(&remote(&server), TOKEN).await;
    assert_eq!(numbers(&forge.open("main").await.unwrap()), (3..=250).collect::<Vec<_>>());

    let created = forge.create(PROPOSAL).await.unwrap();
    assert_eq!(forge.create(PROPOSAL).await.unwrap(), created);
    forge.update(&created, "New title", "New body").await.unwrap();
    assert_eq!(forge.open("main").await.unwrap().pop().unwrap().title, "New title");
    forge.close(&created, "Done").await.unwrap();
    let [closed] = &forge.closed("main", &[PROPOSAL.head]).await.unwrap()[..] else { panic!() };
    assert_eq!((closed.number, closed.body.as_str(), closed.is_merged), (251, "Done", false));
}

#[tokio::test]
async fn a_lost_reply_or_a_rate_limit_makes_no_second_pull_request() {
    let limited = Mutex::new(false);
    let server = github(Vec::new(), move |request, pulls| {
        (request.method == "POST").then(|| {
            if !std::mem::replace(&mut *limited.lock().unwrap(), true) {
                return refusal(403, "You have exceeded a secondary rate limit.")
                    .header("retry-after", 0);
            }
            answer(request, pulls);
            Response::hang_up()
        })
    });
    let forge = connect(&remote(&server), TOKEN).await;
    assert_eq!(forge.create(PROPOSAL).await.unwrap().number, 1);
    assert_eq!(sent(&server, "/pulls").len(), 2);
}

#[tokio::test]
async fn auto_merge_falls_back_to_merging_only_when_nothing_is_pending() {
    let server = github(Vec::new(), |request, _| {
        let error = |message| json!({"data": null, "errors": [{"type": "UNPROCESSABLE", "message": message}]});
        let reply = match request.json()["variables"]["input"]["expectedHeadOid"].as_str()? {
            "pending" => {
                json!({"data": {"enablePullRequestAutoMerge": {"clientMutationId": null}}})
            }
            "clean" => error("Pull request Pull request is in clean status"),
            _ => error("Pull request Pull request is in unstable status"),
        };
        (request.path == "/api/graphql").then(|| Response::json(&reply))
    });
    let forge = connect(&remote(&server), TOKEN).await;
    let pull = forge.create(PROPOSAL).await.unwrap();
    forge.add_labels(&pull, &strings(&["images"])).await.unwrap();
    forge.request_reviews(&pull, &strings(&["sam", "@acme/platform"])).await.unwrap();
    assert_eq!(sent(&server, "/issues/1/labels"), [json!({"labels": ["images"]})]);
    assert_eq!(
        sent(&server, "_reviewers"),
        [json!({"reviewers": ["sam"], "team_reviewers": ["platform"]})]
    );

    forge.auto_merge(&pull, "pending", MergeMethod::Squash).await.unwrap();
    let input =
        json!({"pullRequestId": "PR_1", "expectedHeadOid": "pending", "mergeMethod": "SQUASH"});
    assert_eq!(sent(&server, "/graphql")[0]["variables"]["input"], input);
    let failing = forge.auto_merge(&pull, "failing", MergeMethod::Squash).await.unwrap_err();
    assert!(failing.to_string().contains("unstable status"));
    forge.auto_merge(&pull, "clean", MergeMethod::Rebase).await.unwrap();
    assert_eq!(sent(&server, "/merge"), [json!({"sha": "clean", "merge_method": "rebase"})]);
}

#[tokio::test]
async fn an_app_gets_one_token_for_the_repository_with_a_signed_assertion() {
    let sandbox = Sandbox::new();
    let key = run(sandbox.command("openssl").args(["genrsa", "-traditional", "2048"]));
    let server = github(Vec::new(), |request, _| match request.path.as_str() {
        "/api/v3/repos/acme/fleet/installation" => Some(Response::json(&json!({"id": 77}))),
        "/api/v3/app/installations/77/access_tokens" => {
            Some(Response::status(201).with_json(&json!({"token": TOKEN})))
        }
        _ => None,
    });
    let (http, location) = (Http::default(), probe(&remote(&server)).await);
    let app = GitHubApp::new("123", key.as_str().into(), None);
    for _ in 0..2 {
        assert_eq!(app.token(&http, &location).await.unwrap().expose_secret(), TOKEN);
    }
    assert_eq!(sent(&server, "/access_tokens"), [json!({"repositories": ["fleet"]})]);

    let request = server.requests().pop().unwrap();
    let (signed, signature) =
        request.header("authorization").unwrap()["Bearer ".len()..].rsplit_once('.').unwrap();
    let decode = |text| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
    for (name, content) in
        [("key", key.as_bytes()), ("signed", signed.as_bytes()), ("signature", &decode(signature))]
    {
        std::fs::write(sandbox.path(name), content).unwrap();
    }
    run(sandbox.command("openssl").args([
        "dgst",
        "-sha256",
        "-prverify",
        "key",
        "-signature",
        "signature",
        "signed",
    ]));
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    let offset = |name: &str| claims[name].as_i64().unwrap() - jiff::Timestamp::now().as_second();
    assert!(claims["iss"] == "123" && offset("iat") < 0 && (1..=600).contains(&offset("exp")));

    let variables =
        environment(&[("REPIN_GITHUB_APP_ID", "123"), ("REPIN_GITHUB_APP_KEY", "no key")]);
    assert_matches!(location.token(&http, &variables).await, Err(ForgeError::BadAppKey(_)));
}
