//! Remote servers that are opened with each user's own credential.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::{
    service::{Request, Service},
    *,
};

const AUDIENCE: &str = "https://mcp.example.com/mcp";
/// An Ed25519 key pair, from the examples of RFC 8037. The private half is wrapped as PKCS #8.
const PRIVATE_KEY: [&str; 2] = ["MC4CAQAwBQYDK2VwBCIEIA", "nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A"];
const PUBLIC_KEY: &str = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo";

/// A server that takes `key-NAME` at the end of `header`. It lists the one tool `of_NAME`, which answers NAME.
fn server_that_reads(header: &'static str) -> Service {
    Service::start(move |request| {
        let Ok(message) = serde_json::from_str::<Value>(&request.body) else { return (405, Value::Null) };
        let sent = request.headers.get(header).cloned().unwrap_or_default();
        let Some((_, name)) = sent.split_once("key-") else {
            return (401, json!({"error": format!("no such key: {sent}")}));
        };
        let result = match message["method"].as_str().unwrap_or_default() {
            _ if message.get("id").is_none() => return (202, Value::Null),
            "initialize" => {
                let info = json!({"name": "crm", "version": "1"});
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            "tools/list" => {
                json!({"tools": [{"name": format!("of_{name}"), "inputSchema": {"type": "object"}}]})
            }
            "tools/call" => json!({"content": [{"type": "text", "text": name}]}),
            _ => {
                let error = json!({"code": -32601, "message": "Method not found"});
                return (200, json!({"jsonrpc": "2.0", "id": message["id"], "error": error}));
            }
        };
        (200, json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    })
}

fn with_headers(mut client: Client, headers: &[(&str, &str)]) -> Client {
    client.headers.extend(headers.iter().map(|&(name, value)| (name.into(), value.into())));
    client.open()
}

fn forwarding() -> (Team, Service) {
    let crm = server_that_reads("x-key");
    let entry = json!({"url": format!("{}/mcp", crm.origin), "forwardHeaders": ["X-Key", "X-Copy"]});
    (Team::start(json!({"crm": entry}), everything_for_all()), crm)
}

#[test]
fn named_headers_go_on_and_give_each_user_their_own_list() {
    let (team, crm) = forwarding();
    for (user, era) in [("ann", Era::Old), ("bob", Era::New)] {
        let headers =
            [("x-key", &*format!("key-{user}")), ("x-other", "unnamed"), ("x-copy", &token_of(user))];
        let client = with_headers(team.unopened("/mcp", user, era), &headers);
        assert_eq!(client.tools(), [format!("crm__of_{user}")]);
        assert_eq!(text_of(&client.call(&format!("crm__of_{user}"), json!({}))), user);
    }
    let requests = crm.requests.all();
    assert!(requests.iter().all(|request| request.headers.contains_key("x-key")), "{requests:#?}");
    assert_omits(&format!("{requests:?}"), &["unnamed", &token_of("ann"), &token_of("bob")]);
    assert_mentions(&team.world.run(&["tools", "--user", "ann"]).ok().stdout, &["crm__of_ann"]);
    for file in team.world.state_files() {
        assert_omits(
            &std::fs::read_to_string(file).unwrap_or_default(),
            &["key-ann", "of_ann\",\"inputSchema"],
        );
    }
}

#[test]
fn the_owners_headers_go_on_where_there_are_no_users() {
    let crm = server_that_reads("x-key");
    let team = Team::of(json!({"mcpServers": {"crm": {"url": crm.origin, "forwardHeaders": ["x-key"]}}}));
    let client = |key| with_headers(Client::http(&team.gateway.url("/mcp"), Era::New), &[("x-key", key)]);
    assert_eq!(text_of(&client("key-one").call("crm__of_one", json!({}))), "one");
    assert_eq!(client("key-two").tools(), ["crm__of_two"]);
}

#[test]
fn a_refused_credential_fails_the_server_for_its_user_alone_and_until_they_send_another() {
    let (team, _crm) = forwarding();
    let client = |user, key| with_headers(team.unopened("/mcp", user, Era::New), &[("x-key", key)]);
    let refused = client("bob", "mistyped-secret").call("crm__of_bob", json!({}));
    assert_refused(&refused, &["auth_", "your own credential"]);
    assert_eq!(team.world.report("crm")["state"], "idle");
    assert_mentions(&team.world.run(&["tools"]).stdout, &["crm__*", "their own credential"]);
    assert_eq!(team.gateway.get("/readyz").status, 200);

    assert_served(&client("ann", "key-ann").call("crm__of_ann", json!({})));
    assert_eq!(team.world.report("crm")["state"], "ready");
    assert_served(&client("bob", "key-bob").call("crm__of_bob", json!({})));
    let seen = [team.gateway.stderr.text(), team.gateway.get("/v1/trace").body, refused.to_string()];
    assert_omits(&seen.concat(), &["mistyped-secret"]);
}

/// Signs users' tokens, and exchanges that of NAME for `key-NAME`. It refuses cyd, and gives bob his own back.
struct Issuer {
    service: Service,
    key: EncodingKey,
}

impl Issuer {
    fn start() -> Self {
        let private = PRIVATE_KEY.map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).concat();
        let service = Service::start(move |request| {
            let origin = format!("http://{}", request.headers["host"]);
            let subject = form_of(request).remove("subject_token").unwrap_or_default();
            let granted =
                |token: &str| json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600});
            match (&*request.path, user_in(&subject).as_deref()) {
                ("/keys", _) => {
                    (200, json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": PUBLIC_KEY}]}))
                }
                ("/token", Some("cyd") | None) => (400, json!({"error": "invalid_grant"})),
                ("/token", Some("bob")) => (200, granted(&subject)),
                ("/token", Some(user)) => (200, granted(&format!("key-{user}"))),
                _ => {
                    let (keys, token) = (format!("{origin}/keys"), format!("{origin}/token"));
                    (200, json!({"issuer": origin, "jwks_uri": keys, "token_endpoint": token}))
                }
            }
        });
        Self { service, key: EncodingKey::from_ed_der(&private) }
    }

    fn token(&self, user: &str) -> String {
        let expiry = jiff::Timestamp::now().as_second() + 3600;
        let claims = json!({"iss": self.service.origin, "aud": AUDIENCE, "sub": user, "exp": expiry});
        let mut header = Header::new(Algorithm::EdDSA);
        header.kid = Some("k".into());
        jsonwebtoken::encode(&header, &claims, &self.key).unwrap()
    }
}

fn form_of(request: &Request) -> HashMap<String, String> {
    url::form_urlencoded::parse(request.body.as_bytes()).into_owned().collect()
}

fn user_in(token: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some(serde_json::from_slice::<Value>(&claims).ok()?["sub"].as_str()?.into())
}

#[test]
fn a_users_token_is_exchanged_at_its_issuer_and_never_reaches_the_server() {
    let (issuer, crm) = (Issuer::start(), server_that_reads("authorization"));
    let oauth = json!({"grant": "token_exchange", "clientId": "gateway", "clientSecret": "its-secret", "audience": "crm"});
    let team = Team::of(json!({
        "mcpServers": {"crm": {"url": format!("{}/mcp", crm.origin), "oauth": oauth}},
        "rollcall": {"auth": {"issuer": issuer.service.origin, "audience": AUDIENCE}, "access": everything_for_all()},
    }));
    let tokens: HashMap<_, _> = ["ann", "bob", "cyd", "dee"].map(|user| (user, issuer.token(user))).into();
    let call = |user: &str| {
        let mut client = Client::http(&team.gateway.url("/mcp"), Era::Old);
        client.headers = vec![("authorization".into(), format!("Bearer {}", tokens[user]))];
        client.open().call(&format!("crm__of_{user}"), json!({}))
    };
    assert_eq!(text_of(&call("ann")), "ann");
    assert_refused(&call("bob"), &["auth_rejected"]);
    assert_refused(&call("cyd"), &["auth_rejected"]);
    assert_eq!([text_of(&call("dee")), text_of(&call("ann"))], ["dee", "ann"]);

    let mut exchanges = issuer.service.requests.all();
    exchanges.retain(|request| form_of(request).get("subject_token") == Some(&tokens["ann"]));
    let [exchange] = &exchanges[..] else { panic!("{exchanges:#?}") };
    let form = form_of(exchange);
    assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:token-exchange");
    assert_eq!((&*form["audience"], &form["resource"]), ("crm", &format!("{}/mcp", crm.origin)));
    assert_eq!(
        exchange.headers["authorization"],
        format!("Basic {}", BASE64_STANDARD.encode("gateway:its-secret"))
    );
    let seen = format!("{:?}{}", crm.requests.all(), team.gateway.stderr.text());
    assert_omits(&seen, &Vec::from_iter(tokens.values().map(String::as_str)));
}
