//! What a team's gateway needs around it: an issuer of JWTs, and the store that replicas share.

use std::future::ready;

use hyper::Response;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};

use crate::{
    Result,
    http_server::HttpServer,
    process::{Process, Scratch, free_address},
    programs,
};

const AUDIENCE: &str = "https://mcp.example.com/mcp";
const KEY_ID: &str = "bench";

/// Serves one RSA key, and has signed one token with it.
pub struct Issuer {
    pub token: String,
    server: HttpServer,
}

impl Issuer {
    pub async fn start(scratch: &Scratch) -> Result<Self> {
        programs::openssl("genrsa -out issuer.pem 2048", scratch.path())?;
        programs::openssl("rsa -in issuer.pem -traditional -outform DER -out issuer.der", scratch.path())?;
        let key = EncodingKey::from_rsa_der(&std::fs::read(scratch.path().join("issuer.der"))?);
        let mut public = Jwk::from_encoding_key(&key, Algorithm::RS256)?;
        public.common.key_id = Some(KEY_ID.into());
        let keys = json!({"keys": [public]}).to_string();
        let server = HttpServer::start(move |_| ready(Ok(Response::new(keys.clone().into())))).await?;

        let header = Header { kid: Some(KEY_ID.into()), ..Header::new(Algorithm::RS256) };
        let claims = json!({
            "iss": server.url,
            "aud": AUDIENCE,
            "exp": get_current_timestamp() + 3600,
            "sub": "ada@example.com",
            "groups": ["staff", "support"],
        });
        Ok(Self { token: jsonwebtoken::encode(&header, &claims, &key)?, server })
    }

    /// The `"rollcall"` object of a gateway that takes the token. Its rate is counted, and never reached.
    pub fn settings(&self) -> Value {
        let url = &self.server.url;
        json!({
            "auth": {"issuer": url, "audience": AUDIENCE, "jwksUrl": format!("{url}/keys")},
            "access": [
                {"groups": ["ops"], "servers": ["*"], "operator": true},
                {"groups": ["staff"], "tools": ["mock__tool_*"]},
                {"groups": ["support"], "tools": ["mock__bl*"], "rate": "1000000/s"},
            ],
            "audit": "audit.jsonl",
        })
    }
}

/// Valkey, and its URL.
pub async fn start_store(scratch: &Scratch) -> Result<(Process, String)> {
    let (address, mut command) = (free_address()?, scratch.command(programs::valkey()?));
    command.args(["--bind", "127.0.0.1", "--save", "", "--port"]).args(address.rsplit(':').take(1));
    Ok((Process::listen(&mut command, &address).await?, format!("redis://{address}")))
}
