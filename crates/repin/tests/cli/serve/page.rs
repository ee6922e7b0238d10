//! The page in Chromium, with hostile text wherever a repository can put some.

use serde_json::json;

use super::*;
use crate::support::Repin;

const HOSTILE: &str = r#"</template></script><img src=x onerror=document.title=1>"'&amp;"#;

/// Uses the page in a frame, where its own policy and script apply, and notes what it shows.
const VISIT: &str = r#"<iframe src="page.html" width=1200 height=800></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, one = (name) => page.querySelector(name);
  const shown = () => [...page.querySelectorAll(".tile")].filter((tile) => tile.checkVisibility());
  const press = (key) => page.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
  const type = (text) => { one("input").value = text; one("input").dispatchEvent(new Event("input")); };
  const seen = {all: shown().length, sticky: getComputedStyle(one("header")).position};
  one("nav [data-state=pending]").click();
  seen.pending = shown().length;
  one("nav [data-state=pending]").click();
  one("input").focus();
  ["ArrowDown", "ArrowDown", "ArrowLeft", "ArrowRight"].forEach(press);
  seen.reached = page.activeElement.closest(".image").firstChild.textContent;
  type("API onerror");
  seen.filtered = shown().length;
  press("/");
  press("ArrowDown");
  page.activeElement.click();
  seen.story = one("dialog[open]").textContent;
  seen.aside = one("aside").textContent;
  seen.injected = page.querySelectorAll("img").length;
  seen.title = page.title;
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify(seen));
};
</script>"#;

fn visit(sandbox: &Sandbox, page: &str) -> Value {
    fs::write(sandbox.path("page.html"), page).unwrap();
    fs::write(sandbox.path("visit.html"), VISIT).unwrap();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom \
                 --disable-background-networking --disable-component-update \
                 --allow-file-access-from-files";
    let is_root = run(Command::new("id").arg("-u")) == "0";
    let mut chromium = sandbox.command("chromium");
    chromium.args(flags.split_whitespace()).args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", sandbox.path("browser").display()));
    let dom = run(chromium.arg(format!("file://{}", sandbox.path("visit.html").display())));
    let seen = dom.split(['<', '>']).find(|text| text.starts_with("%7B")).expect(&dom);
    serde_json::from_str(&percent_encoding::percent_decode_str(seen).decode_utf8_lossy()).unwrap()
}

#[test]
fn hostile_text_stays_text_and_secrets_stay_out() {
    let sandbox = Sandbox::new();
    let fleet = Fleet::new(&sandbox, &["registry.test/api".into(), "registry.test/web".into()]);
    let (repo, name) = (&fleet.checkout, format!("\n  name: {}\n", json!(HOSTILE)));
    repo.write("api/app.yaml", repo.read("api/app.yaml").replacen("\n  name: api\n", &name, 1));
    repo.write("odd.yaml", format!("tag: 1.0.0 {}\n", marker("apps:<img/src=x>")));
    let secret = format!("stringData:\n  password: 1.2.3-hunter2 {}\n", marker("apps:api"));
    repo.write(
        "secret.yaml",
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{secret}"),
    );
    fleet.push(HOSTILE);
    repo.tags("registry.test/api", &["1.0.0", "1.1.0"]).tags("registry.test/web", &["1.0.0"]);
    assert!(repo.json("plan").stdout.contains("hunter2"));

    let daemon = fleet.serve("--dry-run --tags .git/tags.json");
    let (status, served) = daemon.ask("/", &[]);
    assert_eq!(status, 200);
    let written = repo.repin("images --outdated -o html --tags .git/tags.json").exits(0).stdout;
    assert!(![&served, &written, &daemon.log()].iter().any(|text| text.contains("hunter2")));
    assert!(written.contains(r#"data-state="pending" data-policy"#));

    let seen = visit(&sandbox, &served);
    let counts = ["all", "pending", "filtered", "injected"].map(|key| seen[key].as_u64().unwrap());
    assert_eq!(counts, [2, 1, 1, 0], "{seen}");
    assert_eq!([&seen["title"], &seen["sticky"]], ["repin", "sticky"]);
    assert_eq!(seen["reached"], "registry.test/web");
    let [story, aside] = ["story", "aside"].map(|key| seen[key].as_str().unwrap());
    for told in [HOSTILE, "api/app.yaml:11", "apps:api", "1.1.0 is chosen"] {
        assert!(story.contains(told), "{told} is not in {story}");
    }
    assert!(
        [HOSTILE, "<img/src=x>", "secret.yaml:5"].iter().all(|is| aside.contains(is)),
        "{aside}"
    );
}
