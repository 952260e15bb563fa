//! The values of a team's settings, with their variables and files filled in. Their shape has been checked.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use url::{Host, Url};

use super::{scope::Scope, secrets};
use crate::{
    agents::Form,
    config::{
        model::{Auth, ListenerTls, NamedUser, Settings, StoreUrl, TOKEN_VARIABLE, TokenDigest, User},
        parse::{
            fields::Remarks,
            references::{self, UNMISTAKABLE},
            tree::{Flaw, Node},
        },
    },
    report::redact::{known_secrets, looks_secret, register_secret},
};

/// The same in every client's file, since no client reads these settings.
const FORMS: &[Form] = &[Form::Env, Form::File, Form::Command, Form::Braced];

/// Fills in the settings of one file. It goes on past a fault, so that what is sound can still be shown.
pub struct TeamResolver<'a> {
    scope: Scope<'a>,
    pub remarks: Remarks,
    /// The variables that hold tokens and passwords, which no server may inherit.
    pub credentials: BTreeSet<String>,
}

impl<'a> TeamResolver<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        Self { scope, remarks: Remarks::default(), credentials: BTreeSet::new() }
    }

    /// Puts the value `node` of the key `key` into `settings`.
    pub fn resolve(&mut self, key: &str, node: &Node, settings: &mut Settings) {
        let resolved = match key {
            "auth" => {
                let auth = self.auth(node);
                // With no issuer that can be used, nobody comes in but the owner.
                if auth.is_err() {
                    settings.users.get_or_insert_default();
                }
                auth.map(|auth| settings.auth = Some(auth))
            }
            "users" => {
                settings.users = Some(self.users(node));
                Ok(())
            }
            "audit" => self.path(node, "audit").map(|path| settings.audit = Some(path)),
            "tls" => self.tls(node).map(|tls| settings.tls = tls),
            "store" => self.store(node).map(|url| settings.store = Some(url)),
            _ => Ok(()),
        };
        self.remarks.check(resolved);
    }

    fn auth(&self, node: &Node) -> Result<Auth, Flaw> {
        let text = |key: &str| node.get(key).map(|it| self.fill(it, &format!("auth.{key}"))).transpose();
        let url = |key: &str| node.get(key).map(|it| self.url(it, &format!("auth.{key}"))).transpose();
        let texts = |key: &str| self.fill_all(node.get(key), &format!("auth.{key}"));
        let (issuer, jwks_url, audience) = (url("issuer")?, url("jwksUrl")?, texts("audience")?);
        if jwks_url.is_none() && issuer.is_some_and(|url| url.scheme() == "http" && !is_loopback(&url)) {
            return Err(node.flaw(
                "\"rollcall.auth.issuer\" is plain HTTP, so anyone on the way could put in keys of their own; \
                 use https://, or name \"jwksUrl\" if you trust the network",
            ));
        }
        let is_mcp = |url: &Url| matches!(url.scheme(), "http" | "https") && url.path().ends_with("/mcp");
        let resource = url("resource")?;
        if resource.as_ref().is_some_and(|url| !is_mcp(url)) {
            return Err(node.flaw("\"rollcall.auth.resource\" is the URL that clients use, and ends in /mcp"));
        }
        let scopes = texts("scopes")?;
        let is_in_scope = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        if !scopes.iter().all(|scope| scope.bytes().all(is_in_scope)) {
            return Err(node.flaw("each of \"rollcall.auth.scopes\" is one word of ASCII, with no quote"));
        }
        Ok(Auth {
            issuer: text("issuer")?.unwrap_or_default(),
            resource: resource.or_else(|| audience.iter().find_map(|it| Url::parse(it).ok().filter(is_mcp))),
            audience,
            user_claim: text("userClaim")?.unwrap_or_else(|| "sub".into()),
            groups_claim: text("groupsClaim")?.unwrap_or_else(|| "groups".into()),
            scopes,
            jwks_url,
            ca: node.get("ca").map(|it| self.path(it, "auth.ca")).transpose()?,
        })
    }

    fn users(&mut self, node: &Node) -> Vec<NamedUser> {
        let mut users = Vec::<NamedUser>::new();
        for (name, entry) in node.members() {
            let groups = self.fill_all(entry.get("groups"), &format!("users.{name}.groups"));
            let groups = self.remarks.check(groups).unwrap_or_default();
            let token = entry.get("token").map(|token| self.token(token, name, &users));
            let token = token.and_then(|token| self.remarks.check(token));
            users.push(NamedUser { user: Arc::new(User::new(name, groups)), token });
        }
        users
    }

    fn token(&mut self, node: &Node, name: &str, others: &[NamedUser]) -> Result<TokenDigest, Flaw> {
        self.credentials.extend(variables_in(node));
        let key = format!("users.{name}.token");
        let token = self.fill(node, &key)?;
        register_secret(&token);
        let digest = TokenDigest::of(token.as_bytes());
        let fault = match others.iter().find(|other| other.token == Some(digest)) {
            Some(other) => format!("is that of {} too", other.user),
            None if !token.bytes().all(|byte| byte.is_ascii_graphic()) => "must be one word of ASCII".into(),
            None if self.scope.host.var(TOKEN_VARIABLE).is_some_and(|owners| owners.trim() == token) => {
                "is the same as ROLLCALL_TOKEN, which is the owner's".into()
            }
            None => return Ok(digest),
        };
        Err(node.flaw(format!("\"rollcall.{key}\" {fault}")))
    }

    fn tls(&self, node: &Node) -> Result<Option<ListenerTls>, Flaw> {
        let path = |key: &str| node.get(key).map(|it| self.path(it, &format!("tls.{key}"))).transpose();
        Ok(path("certificate")?.zip(path("key")?).map(|(certificate, key)| ListenerTls { certificate, key }))
    }

    fn store(&mut self, node: &Node) -> Result<StoreUrl, Flaw> {
        let url = self.fill(node, "store").inspect(|url| {
            secrets::note("", url);
            Url::parse(url).iter().filter_map(Url::password).for_each(register_secret);
        });
        let is_secret = |name: &String| {
            self.scope
                .host
                .var(name)
                .is_some_and(|it| looks_secret(name, &it) || !known_secrets(&it).is_empty())
        };
        self.credentials.extend(variables_in(node).filter(is_secret));
        url.map(StoreUrl)
    }

    fn path(&self, node: &Node, key: &str) -> Result<PathBuf, Flaw> {
        Ok(self.scope.folder.join(self.scope.host.expand_tilde(&self.fill(node, key)?)))
    }

    fn url(&self, node: &Node, key: &str) -> Result<Url, Flaw> {
        let url = Url::parse(&self.fill(node, key)?).ok();
        let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none();
        url.filter(is_plain)
            .ok_or_else(|| node.flaw(format!("\"rollcall.{key}\" must be an https:// or http:// URL")))
    }

    /// The strings of a list, or a lone string.
    fn fill_all(&self, node: Option<&Node>, key: &str) -> Result<Vec<String>, Flaw> {
        let items = node.map_or(&[][..], |node| node.list().unwrap_or(std::slice::from_ref(node)));
        items.iter().map(|item| self.fill(item, key)).collect()
    }

    /// The string `node`, filled in. It is never blank, and no variable's spelling is left to pass for a token.
    fn fill(&self, node: &Node, key: &str) -> Result<String, Flaw> {
        let flaw = |fault: String| node.flaw(format!("{fault} (in \"rollcall.{key}\")"));
        let (mut filled, mut rest) = (String::new(), node.text().unwrap_or_default());
        loop {
            let (literal, next) = match references::split(rest, FORMS) {
                Some((before, reference, after)) => (before, Some((reference, after))),
                None => (rest, None),
            };
            let is_bare = |text| matches!(references::split(text, &[Form::Bare]), Some(("", _, "")));
            if literal.contains("${")
                || references::split(literal, UNMISTAKABLE).is_some()
                || is_bare(literal)
            {
                return Err(flaw("write a variable as ${NAME}, ${file:PATH} or ${command:WORDS}".into()));
            }
            filled.push_str(literal);
            let Some((reference, after)) = next else { break };
            let value = match reference.form {
                Form::File | Form::Command => {
                    let fetched = self.scope.fetch(&reference, self.scope.folder).map_err(flaw)?;
                    fetched.ok_or_else(|| format!("{} has not been fetched", reference.spelling))
                }
                _ => match self.scope.value(&reference) {
                    Some(value) if value.trim().is_empty() && reference.default.is_none() => {
                        Err(format!("the variable {} is empty", reference.name))
                    }
                    value => value.ok_or_else(|| reference.describe_unset()),
                },
            };
            filled.push_str(&value.map_err(flaw)?);
            rest = after;
        }
        match filled.trim() {
            "" => Err(node.flaw(format!("\"rollcall.{key}\" is empty"))),
            text => Ok(text.to_owned()),
        }
    }
}

/// The environment variables that the string `node` names.
fn variables_in(node: &Node) -> impl Iterator<Item = String> {
    references::all(node.text().unwrap_or_default(), &[Form::Env, Form::Braced]).map(|it| it.variable())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
