//! The console is as closed as the broker. `scripts/console.py` does its tasks in a browser.

use std::io::Read;
use std::net::TcpStream;

use super::tls::{certificate, unstarted_with_tls};
use super::*;

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    /// As a header to send back.
    pub fn cookie(&self) -> String {
        format!("Cookie: {}", self.header("set-cookie").split(';').next().unwrap())
    }

    #[track_caller]
    pub fn assert(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "{}\n{}", self.head, self.body);
    }
}

/// `Host` is the node's address, unless `headers` has one.
fn ask(broker: &Broker, line: &str, headers: &[&str], form: &str) -> Reply {
    let own = format!("Host: {}", broker.http());
    let host = (!headers.iter().any(|it| it.starts_with("Host"))).then_some(own.as_str());
    let headers = String::from_iter(headers.iter().copied().chain(host).map(|it| format!("{it}\r\n")));
    let length = form.len();
    send(
        broker,
        &format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{form}"),
    )
}

fn send(broker: &Broker, request: &str) -> Reply {
    let (mut stream, mut reply) = (TcpStream::connect(broker.http()).unwrap(), Vec::new());
    // A request that is refused may be left unread, which resets the connection.
    drop((stream.write_all(request.as_bytes()), stream.read_to_end(&mut reply)));
    let reply = String::from_utf8_lossy(&reply);
    let (head, body) = reply.split_once("\r\n\r\n").expect("there is a reply");
    Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

pub fn get(broker: &Broker, path: &str, headers: &[&str]) -> Reply {
    ask(broker, &format!("GET {path}"), headers, "")
}

/// As the console's own pages do.
pub fn post(broker: &Broker, path: &str, headers: &[&str], form: &str) -> Reply {
    let origin = format!("Origin: http://{}", broker.http());
    ask(broker, &format!("POST {path}"), &[headers, &[&*origin]].concat(), form)
}

fn log_in(broker: &Broker, user: &str) -> Reply {
    post(
        broker,
        "/login",
        &[],
        &serde_urlencoded::to_string([("user", user), ("password", ADMIN_PASSWORD)]).unwrap(),
    )
}

#[test]
fn another_site_can_neither_read_nor_change_anything() {
    Broker::unstarted(&["console.origins=example.com"]).assert_refuses("not an origin", "https://");
    let broker = Broker::with(&["console.origins=https://Console.example.com/", "console.open=true"]);
    for path in ["/", "/topics", "/metrics", "/assets/console.js"] {
        get(&broker, path, &["Host: rebound.example.com:9095"]).assert(421, "console.origins");
        get(&broker, path, &["Origin: https://other.example.com"]).assert(403, "own pages");
        get(&broker, path, &["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"])
            .assert(403, "own pages");
    }
    for origin in
        [&[][..], &["Origin: null"], &["Origin: http://127.0.0.1:1"], &["Origin: http://console.example.com"]]
    {
        ask(&broker, "POST /new-topic", origin, "name=forged").assert(403, "own pages");
    }
    get(&broker, "/new-topic?name=forged", &[]).assert(200, "Create the topic");
    assert!(!ok(&broker, "topic list").contains("forged"));

    let proxied = ["Host: console.example.com", "Origin: https://console.example.com"];
    assert_eq!(ask(&broker, "POST /new-topic", &proxied, "name=made").status, 303);
    for host in ["localhost:1", "penstock-1", "kafka.svc.cluster.local", "[::1]:9095"] {
        let page = get(
            &broker,
            "/topics",
            &[&format!("Host: {host}"), "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"],
        );
        page.assert(200, "made");
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    }
}

#[test]
fn an_open_console_stays_on_its_machine_unless_the_operator_says_so() {
    let mut broker = Broker::with(&["console.origins=https://console.example.com"]);
    let signs = [
        "X-Forwarded-For: 192.0.2.7",
        "X-Forwarded-Proto: https",
        "Via: 1.1 proxy",
        "Host: rebound.local:9095",
        "Host: rebound",
        "Host: 192.0.2.1",
        "Host: console.example.com",
        "Origin: https://console.example.com",
    ];
    for sign in signs {
        get(&broker, "/topics", &[sign]).assert(403, "console.open=true");
        assert_eq!(get(&broker, "/metrics", &[sign]).status, 200);
    }
    post(&broker, "/new-topic", &signs[..1], "name=t").assert(403, "console.open=true");
    send(&broker, "GET /topics HTTP/1.0\r\nHost: localhost\r\n\r\n").assert(403, "console.open=true");
    for host in ["Host: localhost:1", "Host: kafka.localhost", "Host: [::1]:9095"] {
        get(&broker, "/topics", &[host]).assert(200, "no topics yet");
    }
    broker.set("console.open=true");
    broker.kill_and_restart();
    for sign in signs {
        get(&broker, "/topics", &[sign]).assert(200, "no topics yet");
    }
}

#[test]
fn only_so_many_forms_wait_and_logins_take_no_place_of_the_others() {
    let broker = with_logins(&[]);
    let (admin, address) = (log_in(&broker, "admin").cookie(), broker.http());
    // The node asks for a form once that has a place.
    let begin = |path: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), [0; 12]);
        let head = format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nOrigin: http://{address}\r\n{admin}");
        write!(stream, "{head}\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n").unwrap();
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"HTTP/1.1 100");
        stream
    };
    let logins = ["/login"; 32].map(begin);
    log_in(&broker, "admin").assert(503, "too many forms");
    let forms = ["/new-topic"; 32].map(begin);
    post(&broker, "/new-topic", &[&admin], "name=t").assert(503, "too many forms");
    get(&broker, "/topics", &[&admin]).assert(200, "no topics yet");
    drop((logins, forms));
    wait_until("a login has a place", || log_in(&broker, "admin").status == 303);
    wait_until("a form has a place", || post(&broker, "/new-topic", &[&admin], "name=t").status == 303);
}

#[test]
fn the_lag_of_hidden_topics_stays_hidden() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    for topic in ["mine", "hidden"] {
        ok_with(&broker, &format!("produce {topic} {ADMIN}"), b"unread\n");
        ok(&broker, &format!("group reset g --topic {topic} --to start {ADMIN}"));
    }
    ok(&broker, &format!("acl allow al read --topic mine --group g {ADMIN}"));
    let [al, admin] =
        ["al", "admin"].map(|user| get(&broker, "/groups/g", &[&log_in(&broker, user).cookie()]));
    admin.assert(200, "Lag, at most 2");
    al.assert(200, "/topics/mine");
    assert!(!al.body.contains("Lag, at most") && !al.body.contains("/topics/hidden"), "{}", al.body);
}

#[test]
fn a_form_overrules_its_address() {
    let broker = with_logins(&[]);
    let admin = [&*log_in(&broker, "admin").cookie()];
    let (path, acl) = ("/new-acl?operation=All", "user=al&permission=allow&kind=Topic&name=t");
    post(&broker, path, &admin, acl).assert(400, "at least one operation");
    assert_eq!(post(&broker, path, &admin, &format!("{acl}&operation=Read")).status, 303);
    let acls = ok(&broker, &format!("acl list {ADMIN}")).to_lowercase();
    assert!(acls.contains("read") && !acls.split_whitespace().any(|word| word == "all"), "{acls}");

    ok(&broker, &format!("topic create t {ADMIN}"));
    post(&broker, "/topics/t/settings/cleanup.policy?inherit=on", &admin, "value=compact");
    assert!(ok(&broker, &format!("topic describe t {ADMIN}")).contains("compact"));
}

#[test]
fn a_reset_goes_where_its_preview_showed() {
    let (broker, path) = (Broker::new(), "/groups/g/reset?to=end&topic=t");
    ok_with(&broker, "produce t", b"old\n");
    let preview = get(&broker, path, &[]).body;
    let plan = regex::Regex::new(r#"name="plan" value="([^"]*)""#).unwrap().captures(&preview).unwrap();
    ok_with(&broker, "produce t", b"new\n");
    post(&broker, path, &[], "").assert(400, "preview it first");
    let form = serde_urlencoded::to_string([("plan", plan[1].replace("&quot;", "\""))]).unwrap();
    assert_eq!(post(&broker, path, &[], &form).status, 303);
    let group: serde_json::Value = serde_json::from_str(&ok(&broker, "group describe g --json")).unwrap();
    assert_eq!(group["lag"], 1);
}

#[test]
fn a_tilde_that_a_proxy_has_decoded_names_the_same_group() {
    let broker = Broker::new();
    ok(&broker, "topic create t");
    for group in ["a", "~a", ".", "~."] {
        ok(&broker, &format!("group reset {group} --topic t --to start"));
    }
    get(&broker, "/groups", &[]).assert(200, "/groups/~%7E.");
    for part in ["~a", "~~."] {
        assert_eq!(post(&broker, &format!("/groups/{part}/delete"), &[], "").status, 303);
    }
    let groups: Vec<serde_json::Value> = serde_json::from_str(&ok(&broker, "group list --json")).unwrap();
    assert_eq!(Vec::from_iter(groups.iter().map(|group| &group["name"])), [".", "a"]);
}

#[test]
fn with_logins_a_session_has_its_users_rights_and_ends_with_the_user() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    for command in ["topic create mine", "topic create hidden", "acl allow al read --topic mine"] {
        ok(&broker, &format!("{command} {ADMIN}"));
    }
    assert_eq!(get(&broker, "/topics?q=a", &[]).header("location"), "/login?next=%2Ftopics%3Fq%3Da");
    assert!(post(&broker, "/new-topic", &[], "name=forged").header("location").starts_with("/login"));
    post(&broker, "/login", &[], "user=al&password=wrong").assert(403, "the password is wrong");
    assert_logs(&broker, "as \"al\" in the console");

    let login = log_in(&broker, "al");
    assert!(login.header("set-cookie").contains("; HttpOnly; SameSite=Lax"));
    let al = [&*login.cookie()];
    let topics = get(&broker, "/topics", &al);
    assert!(topics.body.contains("/topics/mine") && !topics.body.contains("/topics/hidden"));
    get(&broker, "/", &al).assert(200, "may not describe the cluster");
    for path in [
        "/topics/hidden",
        "/topics/hidden/messages/0/0",
        "/groups/g",
        "/users",
        "/acls",
        "/moves",
        "/mirrors",
    ] {
        get(&broker, path, &al).assert(403, "an administrator gives rights");
    }
    for (path, form) in
        [("/new-topic", "name=forged"), ("/topics/mine/send", "value=x"), ("/new-user", "name=forged")]
    {
        post(&broker, path, &al, form).assert(403, "an administrator gives rights");
    }
    assert!(!ok(&broker, &format!("topic list {ADMIN}")).contains("forged"));

    let admin = [&*log_in(&broker, "admin").cookie()];
    let relayed = "X-Forwarded-For: 192.0.2.7";
    get(&broker, "/topics/mine", &[al[0], relayed]).assert(200, "no such messages");
    ok(&broker, &format!("acl allow * read --topic hidden --host 127.0.0.1 {ADMIN}"));
    get(&broker, "/topics/hidden", &al).assert(200, "no such messages");
    get(&broker, "/topics/hidden", &[al[0], relayed]).assert(403, "depend on your address");
    get(&broker, "/", &[admin[0], relayed]).assert(200, "Healthy");
    assert_eq!(post(&broker, "/users/al/delete", &admin, "").header("location"), "/users");
    assert_eq!(post(&broker, "/logout", &admin, "").status, 303);
    for ended in [al, admin] {
        assert!(get(&broker, "/topics", &ended).header("location").starts_with("/login"));
    }
}

#[test]
fn a_login_leads_to_no_other_site() {
    let broker = with_logins(&[]);
    for (next, place) in [
        ("/topics?q=a", "/topics?q=a"),
        ("//a.example", "/"),
        ("/\\a.example", "/"),
        ("/\t/a.example", "/"),
        ("https://a.example", "/"),
    ] {
        let form =
            serde_urlencoded::to_string([("user", "admin"), ("password", ADMIN_PASSWORD), ("next", next)]);
        assert_eq!(post(&broker, "/login", &[], &form.unwrap()).header("location"), place);
    }
}

#[test]
fn it_works_through_tls_and_an_address_that_holds_only_outside_and_lends_no_certificate() {
    let mut broker = unstarted_with_tls(&[]);
    broker.set(&format!(
        "ssl.keystore.location={}",
        certificate(&broker, "node", "ca", "/CN=node", "DNS:other", 1)
    ));
    broker.set("ssl.truststore.location=");
    broker.flags.insert("advertise", "localhost:1".into());
    broker.start();
    assert_eq!(post(&broker, "/new-topic", &[], "name=t").status, 303);
    assert_eq!(post(&broker, "/topics/t/send", &[], "value=inside").status, 303);
    get(&broker, "/topics/t", &[]).assert(200, "inside");

    broker.set("console.open=true");
    broker.kill_and_restart();
    get(&broker, "/topics/t", &["X-Forwarded-For: 192.0.2.7"]).assert(403, "http.tls=true");

    broker.set("console.origins=https://console.example.com");
    broker.kill_and_restart();
    let proxied = ["X-Forwarded-For: 192.0.2.7", "Origin: https://console.example.com"];
    get(&broker, "/topics/t", &proxied[..1]).assert(200, "inside");
    post(&broker, "/topics/t/send", &proxied[..1], "value=bare").assert(403, "http.tls=true");
    assert_eq!(ask(&broker, "POST /topics/t/send", &proxied, "value=covered").status, 303);

    let mut broker = unstarted_with_tls(&["ssl.client.auth=required", "super.users=User:CN=node"]);
    broker.start();
    get(&broker, "/topics", &[]).assert(403, "need a client certificate");
}

#[test]
fn bad_input_is_refused_in_words_and_changes_nothing() {
    let broker = Broker::new();
    ok_with(&broker, "produce t", b"only\n");
    for (path, status, words) in [
        ("/nowhere", 404, "no such page"),
        ("/topics/%FF%00%3Cb%3E", 400, "&lt;b&gt;"),
        ("/topics/t?from=whenever", 400, "from: "),
        ("/topics/t?partitions=0-2147483647", 400, "has no partition"),
        ("/topics/t?at=-9223372036854775808.x&after=9223372036854775807", 200, "no such messages"),
        ("/topics/t?from=-9223372036854775808", 200, "only"),
        (&*format!("/topics/t?q={}", "x".repeat(1001)), 400, "longer than 1000 bytes"),
        ("/topics/t/messages/0/9223372036854775807", 404, "no message"),
        ("/topics/t/messages/-1/0", 400, "has no partition"),
        ("/topics?page=18446744073709551615", 200, "/topics/t"),
        ("/groups/~..", 404, "no group"),
        ("/moves/balance?topic=t&partition=0&nodes=7", 409, "no running node 7"),
    ] {
        get(&broker, path, &[]).assert(status, words);
    }
    for (path, form, status, words) in [
        ("/new-topic", "name=kept&partitions=many", 400, "value=\"kept\""),
        ("/topics/t/send", "value=abc&value-as=hex", 400, "not valid hex"),
        ("/topics/t/send", &*format!("value={}", "x".repeat(2 << 20)), 400, "does not fit into a batch"),
        ("/topics/t/send", &*"&".repeat(1000), 400, "more than 64 fields"),
        ("/topics/t/send", &*"x".repeat((4 << 20) + 1), 413, "larger than"),
        ("/topics/t/delete", "name=t&id=another", 400, "nothing was deleted"),
    ] {
        post(&broker, path, &[], form).assert(status, words);
    }
    assert_eq!(ok(&broker, "consume t"), "only\n");
}

#[test]
fn pages_of_messages_neither_repeat_nor_skip_one_in_either_direction() {
    let broker = Broker::new();
    ok(&broker, "topic create t --partitions 5");
    for (partition, numbers) in [(0, 0..3), (1, 3..400), (3, 400..470), (1, 470..500), (0, 500..620)] {
        let lines =
            String::from_iter(numbers.map(|number| format!("{}#{number}\n", ["Even", "odd"][number % 2])));
        ok_with(&broker, &format!("produce t --partition {partition} -z zstd"), lines.as_bytes());
    }
    let (row, next) = (
        regex::Regex::new(r"#(\d+)</code>").unwrap(),
        regex::Regex::new(r#"href="([^"]*)" rel="next""#).unwrap(),
    );
    let browse = |query: &str| {
        let (mut numbers, mut address) = (Vec::new(), Some(format!("/topics/t?{query}")));
        while let Some(page) = address.map(|address| get(&broker, &address, &[]).body) {
            numbers.extend(row.captures_iter(&page).map(|found| found[1].parse::<usize>().unwrap()));
            address = next.captures(&page).map(|found| found[1].replace("&amp;", "&"));
        }
        numbers
    };
    assert_eq!(browse("from=start"), Vec::from_iter(0..620));
    assert_eq!(browse(""), Vec::from_iter((0..620).rev()));
    assert_eq!(browse("q=EVEN"), Vec::from_iter((0..620).step_by(2).rev()));
    assert_eq!(browse("q=%231&from=1h&partitions=0,3-4"), [1]);
}
