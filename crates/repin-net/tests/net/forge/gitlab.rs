//! Against a stand-in for GitLab, written from its REST reference.

use std::sync::Mutex;

use repin_net::forge::{MergeMethod, Proposal};
use repin_testkit::fake::{Fake, Request, Response};
use serde_json::{Value, json};

use super::{PROPOSAL, TOKEN, connect, numbers, strings};

const PROJECT: &str = "/api/v4/projects/acme%2Fplatform%2Ffleet";

fn merge_request(iid: usize, source: &str, project: u64) -> Value {
    json!({
        "id": 9000 + iid, "iid": iid, "title": "Title", "description": null, "state": "opened", "merged_at": null,
        "web_url": format!("https://git.acme.test/acme/platform/fleet/-/merge_requests/{iid}"),
        "source_branch": source, "target_branch": "main", "source_project_id": project, "target_project_id": 1,
    })
}

fn refusal(status: u16, message: Value) -> Response {
    Response::status(status).with_json(&json!({"message": message}))
}

/// One merge request a page, as an administrator's lower limit would give.
fn list(request: &Request, all: &[Value]) -> Response {
    let fits = |item: &&Value| {
        let is =
            |name| request.param(name).is_none_or(|value| value == "all" || item[name] == value);
        is("state") && is("source_branch") && is("target_branch")
    };
    let all: Vec<_> = all.iter().rev().filter(fits).collect();
    let page = request.param("page").map_or(1, |page| page.parse().unwrap());
    let reply = Response::json(&json!(all.chunks(1).nth(page - 1).unwrap_or_default()));
    let query = request.query.split("&page=").next().unwrap();
    let next = format!(
        "<https://public.acme.test{}?{query}&page={}>; rel=\"next\"",
        request.path,
        page + 1
    );
    if all.len() > page { reply.header("link", next) } else { reply }
}

fn answer(request: &Request, all: &mut Vec<Value>) -> Response {
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return refusal(401, json!("401 Unauthorized"));
    }
    let (body, path) = (request.json(), request.path.trim_start_matches(PROJECT));
    let set =
        |item: &mut Value| item.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
    match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[1..]) {
        ("GET", ["api", "v4", "users"]) if request.param("username").unwrap() == "sam" => {
            Response::json(&json!([{"id": 5}]))
        }
        ("GET", ["api", "v4", "users"]) => Response::json(&json!([])),
        ("GET", ["merge_requests"]) => list(request, all),
        ("GET", ["merge_requests", iid]) => Response::json(&all[iid.parse::<usize>().unwrap() - 1]),
        ("POST", ["merge_requests"]) => {
            let is_same = |item: &Value| {
                item["source_branch"] == body["source_branch"] && item["source_project_id"] == 1
            };
            if all.iter().any(|item| item["state"] == "opened" && is_same(item)) {
                return refusal(
                    409,
                    json!(["Another open merge request already exists for this source branch: !3"]),
                );
            }
            let mut created = merge_request(all.len() + 1, "", 1);
            set(&mut created);
            all.push(created.clone());
            Response::status(201).with_json(&created)
        }
        ("PUT", ["merge_requests", iid, rest @ ..]) => {
            let item = &mut all[iid.parse::<usize>().unwrap() - 1];
            // A new merge request cannot be merged until it has been checked.
            if rest == ["merge"] && std::mem::replace(&mut item["checked"], json!(true)) != true {
                return refusal(405, json!("405 Method Not Allowed"));
            }
            set(item);
            if body["state_event"] == "close" {
                item["state"] = json!("closed");
            }
            Response::json(item)
        }
        ("POST", ["merge_requests", _, "notes"]) => Response::status(201).with_json(&body),
        _ => refusal(404, json!("404 Not Found")),
    }
}

#[tokio::test]
async fn a_merge_request_goes_through_its_life() {
    let all = Mutex::new(vec![merge_request(1, PROPOSAL.head, 2), merge_request(2, "topic", 1)]);
    let server = Fake::start(move |request| answer(request, &mut all.lock().unwrap()));
    let forge = connect(&format!("{}/acme/platform/fleet.git", server.url()), TOKEN).await;
    let last = || server.requests().pop().unwrap().json();

    let pull = forge.create(Proposal { body: "Text\n/merge\n", ..PROPOSAL }).await.unwrap();
    assert_eq!((pull.number, pull.body.as_str()), (3, "Text\n\\/merge\n"));
    assert_eq!(forge.create(PROPOSAL).await.unwrap(), pull);
    assert_eq!(numbers(&forge.open("main").await.unwrap()), [2, 3]);
    assert!(forge.closed("main", &[PROPOSAL.head]).await.unwrap().is_empty());

    forge.add_labels(&pull, &strings(&["images", "staging"])).await.unwrap();
    assert_eq!(last(), json!({"add_labels": "images,staging"}));
    forge.request_reviews(&pull, &strings(&["sam"])).await.unwrap();
    assert_eq!(last(), json!({"reviewer_ids": [5]}));
    assert!(
        forge
            .request_reviews(&pull, &strings(&["kim"]))
            .await
            .unwrap_err()
            .to_string()
            .contains("kim")
    );
    forge.auto_merge(&pull, "abc", MergeMethod::Squash).await.unwrap();
    assert_eq!(
        last(),
        json!({"sha": "abc", "squash": true, "auto_merge": true, "merge_when_pipeline_succeeds": true})
    );

    forge.comment(&pull, "Goodbye").await.unwrap();
    forge.close_orphan(&pull, "Done").await.unwrap();
    let [closed] = &forge.closed("main", &[PROPOSAL.head]).await.unwrap()[..] else { panic!() };
    assert_eq!((closed.number, closed.body.as_str(), closed.is_merged), (3, "Done", false));
}
