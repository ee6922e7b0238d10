//! Waiting, retrying and giving up.

use std::assert_matches;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use futures::future::join_all;
use repin_net::http::{Error, Fault, Http, Limits, Reply, Request};
use repin_testkit::fake::{Fake, Response};

use super::support::{assert_says, quick};

fn to(server: &Fake, path: &str) -> Request {
    Request::get(format!("{}/{path}", server.url()).parse().unwrap())
}

async fn send_many(http: &Http, server: &Fake, count: usize) -> Vec<Result<Reply, Error>> {
    join_all((0..count).map(|n| http.send(to(server, &n.to_string())))).await
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let server = Fake::start(|request| match request.index {
        0 => Response::status(503),
        1 => Response::hang_up(),
        2 => Response::status(200).body("whole").cut(),
        _ => Response::status(200).body("whole"),
    });
    let http = Http::new(quick());
    assert_eq!(http.send(to(&server, "")).await.unwrap().body, b"whole");
    assert_eq!(http.requests(), 4);
}

#[tokio::test]
async fn a_write_is_repeated_only_if_it_was_turned_away() {
    let server = Fake::start(|request| Response::status([429, 502, 201][request.index]));
    let error = Http::new(quick()).send(Request::post(server.url().parse().unwrap())).await;
    assert_eq!(error.unwrap_err().status().unwrap(), 502);
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn retry_after_pauses_the_whole_host() {
    let server = Fake::start(|request| match request.index {
        0 => Response::status(429).header("retry-after", 1),
        _ => Response::status(200),
    });
    let http = Http::new(Limits { attempts: 1, ..quick() });
    let [limited, other] = ["a", "b"].map(|name| to(&server, name).account(&name.into()));
    assert_says(http.send(limited).await.unwrap_err(), "rate limited for 1s");
    http.send(other).await.unwrap();
    let requests = server.requests();
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_spent_quota_fails_its_own_account_without_asking_again() {
    let tomorrow = jiff::Timestamp::now() + Duration::from_secs(86_400);
    let date = tomorrow.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    for refusal in [
        Response::status(429).header("retry-after", 3600),
        Response::status(429).header("retry-after", date),
        Response::status(403)
            .header("x-ratelimit-remaining", 0)
            .header("x-ratelimit-reset", tomorrow.as_second()),
    ] {
        let server = Fake::start(move |request| match request.index {
            0 => refusal.clone(),
            _ => Response::status(200),
        });
        let http = Http::new(quick());
        for _ in 0..2 {
            assert_says(http.send(to(&server, "")).await.unwrap_err(), "rate limited for");
        }
        http.send(to(&server, "").account(&"other".into())).await.unwrap();
        assert_eq!(server.requests().len(), 2);
    }
}

#[tokio::test]
async fn a_host_that_lets_some_through_gets_them_all() {
    let server = Fake::start(|request| Response::status([429, 200, 200][request.index % 3]));
    let replies = send_many(&Http::new(quick()), &server, 100).await;
    assert!(replies.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_stuck_host_holds_only_its_own_slots() {
    let release = Arc::new(Barrier::new(5));
    let stuck = Fake::start({
        let release = release.clone();
        move |request| {
            if request.index < 4 {
                release.wait();
            }
            Response::status(200)
        }
    });
    let healthy = Fake::start(|_| Response::status(200));
    let http = Http::new(Limits { per_host: 4, ..quick() });
    let (late, ()) = tokio::join!(send_many(&http, &stuck, 40), async {
        assert!(send_many(&http, &healthy, 40).await.iter().all(Result::is_ok));
        tokio::task::spawn_blocking(move || release.wait()).await.unwrap();
    });
    assert!(late.iter().all(Result::is_ok));
    assert_eq!(stuck.busiest(), 4);
}

#[tokio::test]
async fn a_silent_host_fails_its_queue_without_trying_each() {
    let server = Fake::start(|_| Response::status(200).after(Duration::from_secs(60)));
    let http = Http::new(Limits { per_host: 4, silence: Duration::from_millis(50), ..quick() });
    for reply in send_many(&http, &server, 2000).await {
        assert_matches!(reply.unwrap_err().fault, Fault::Timeout(_));
    }
    assert!(http.requests() <= 8, "{}", http.requests());
}

#[tokio::test]
async fn a_failing_host_gets_one_attempt_a_request_and_can_recover() {
    let server =
        Fake::start(|request| Response::status(if request.path == "/ok" { 200 } else { 500 }));
    let http = Http::new(Limits { per_host: 4, ..quick() });
    assert!(send_many(&http, &server, 200).await.iter().all(Result::is_err));
    assert!(http.requests() <= 200 + 4 * 3, "{}", http.requests());
    http.send(to(&server, "ok")).await.unwrap();
}

#[tokio::test]
async fn a_reply_past_the_cap_is_refused_with_or_without_a_length() {
    let large = Response::status(200).body(vec![b'x'; 3 << 20]);
    for response in [large.clone(), large.without_length()] {
        let server = Fake::start(move |_| response.clone());
        let error = Http::new(quick()).send(to(&server, "").max_size(2 << 20)).await.unwrap_err();
        assert_says(error, "larger than the limit of 2 MiB");
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_error_is_one_short_line_with_no_query() {
    let server = Fake::start(|_| Response::status(400).body("no\r\n\x1b[2Jway ".repeat(1000)));
    let reply = Http::new(quick()).send(to(&server, "a?signature=hunter2")).await.unwrap();
    let text = reply.success().unwrap_err().to_string();
    assert_says(&text, &format!("{}/a: 400 Bad Request (no [2Jway no", server.url()));
    assert!(text.len() < 400 && !text.contains(char::is_control), "{text}");
}

#[tokio::test]
async fn endless_redirects_end() {
    let server = Fake::start(|_| Response::status(302).header("location", "/again"));
    assert_says(Http::new(quick()).send(to(&server, "")).await.unwrap_err(), "too many redirects");
}
