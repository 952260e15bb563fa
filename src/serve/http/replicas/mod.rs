//! Several gateways that serve as one, behind any balancer.
//!
//! Each user has a home: the one replica that holds their sessions, parked calls, rates and the guard's memory.
//! The others pass that user's requests on. The store says which replica it is, and keeps what the next home needs.

mod forward;
mod heartbeat;
mod homes;
mod members;
mod other;
mod receipts;

use std::{io, net::SocketAddr, sync::Arc};

use http::{HeaderMap, Method, Response, StatusCode};

pub(super) use self::heartbeat::Heartbeat;
use self::{
    forward::{FORWARDED, Forwarded},
    homes::{Home, Homes},
    members::Members,
    receipts::Receipts,
};
use super::{
    Front, body::Body, door::Pass, mcp, peer::Peer, received::Received, rejection::Rejection,
    tls::Certificate,
};
use crate::{catalog::Scope, config::StoreUrl, store::Store, wire};

/// How many homes are tried for a request, when each turns out to be dead or no longer the home.
const ATTEMPTS: usize = 8;

pub(super) struct Replicas {
    pub store: Arc<Store>,
    members: Arc<Members>,
    homes: Homes,
    receipts: Arc<Receipts>,
}

impl Replicas {
    /// For the listener that is bound to `address`. It blocks, and does not need the store to be up.
    pub fn new(
        url: &StoreUrl,
        mut address: SocketAddr,
        certificate: Option<&Certificate>,
    ) -> io::Result<Self> {
        let store = Arc::new(Store::new(&url.0)?);
        if address.ip().is_unspecified() {
            address.set_ip(store.own_address(address.is_ipv4()).map_err(|error| {
                let hint = "give --listen the address at which other replicas reach this one";
                io::Error::new(error.kind(), format!("there is no route to {store} ({error}); {hint}"))
            })?);
        }
        let digest = certificate.map(Certificate::first_digest).unwrap_or_default();
        let members = Arc::new(Members::new(store.clone(), address, digest));
        Ok(Self {
            homes: Homes::new(store.clone(), members.clone()),
            store,
            members,
            receipts: Arc::default(),
        })
    }

    /// The living replicas.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.members.addresses()
    }

    /// Gives this replica's users to the others, and passes their requests on until every replica has had a
    /// beat to learn of it. A request that crossed the closing of its connection could not be sent again.
    pub async fn leave(&self) {
        match self.members.leave().await {
            Ok(()) if self.addresses().is_empty() => {}
            Ok(()) => {
                self.homes.forget_all();
                tokio::time::sleep(heartbeat::INTERVAL * 3 / 2).await;
            }
            Err(error) => tracing::warn!("the other replicas cannot be told that this one stops: {error}"),
        }
    }

    pub fn has_left(&self) -> bool {
        self.members.has_left()
    }

    /// Takes the receipt in these headers, and says whether there is one. Its number is all the proof it needs.
    pub fn take_receipt(&self, headers: &HeaderMap) -> bool {
        receipts::token_in(headers).map(|token| self.receipts.receive(token)).is_some()
    }

    /// Answers an MCP request at its user's home.
    pub async fn answer(
        &self,
        front: &Arc<Front>,
        scope: Scope,
        pass: Pass,
        request: Received,
        peer: &Peer,
    ) -> Result<Response<Body>, Rejection> {
        let (user, is_forwarded) = (pass.user(), request.head.headers.contains_key(&FORWARDED));
        let name = user.stored_id();
        for _ in 0..ATTEMPTS {
            let Home::At(home) = self.home_of(front, name, is_forwarded).await else {
                if let Some(Ok(id)) = request.head.headers.get(&wire::header::SESSION).map(|id| id.to_str()) {
                    front.sessions.restore(front, id, &pass).await;
                }
                let wants_receipt = is_forwarded && request.head.method == Method::POST;
                let answer = mcp::answer(front, scope, pass, request, peer).await?;
                return Ok(if wants_receipt { self.receipts.ask_in(answer) } else { answer });
            };
            if is_forwarded {
                let reason = format!("the home of {user} is replica {}", home.address);
                return Err(Rejection::new(StatusCode::MISDIRECTED_REQUEST, reason));
            }
            let forwarded = Forwarded::new(&request.head, &request.text);
            match forwarded.send_to(&home).await {
                Ok(answer) if answer.head.status == StatusCode::MISDIRECTED_REQUEST => {
                    answer.body.discard();
                    self.homes.doubt(name);
                }
                Ok(answer) => return forwarded.relay(front, home, answer, request.answering).await,
                Err(why) if why.was_sent() => return Err(forwarded.lost(home.address, &why)),
                Err(why) => self.members.evict(&home, &why).await,
            }
        }
        let reason = format!(
            "no replica that is the home of {user} can be reached, so this did not run; send it again"
        );
        Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, reason))
    }

    /// The replica that an operator's request is for, unless that is this one.
    #[cfg(feature = "cli")]
    pub fn other_named_in(&self, headers: &HeaderMap) -> Option<SocketAddr> {
        let named = headers.get(crate::control::REPLICA)?.to_str().ok()?;
        named.parse().ok().filter(|it| *it != self.members.own)
    }

    /// Has the replica at `address` answer an operator's request.
    #[cfg(feature = "cli")]
    pub async fn ask(
        &self,
        front: &Arc<Front>,
        address: SocketAddr,
        request: Received,
    ) -> Result<Response<Body>, Rejection> {
        let other =
            self.members.find(address).await.filter(|_| !request.head.headers.contains_key(&FORWARDED));
        let gone = |why: String| Rejection::new(StatusCode::BAD_GATEWAY, format!("replica {address} {why}"));
        let other = other.ok_or_else(|| gone("has left".into()))?;
        let forwarded = Forwarded::new(&request.head, &request.text);
        match forwarded.send_to(&other).await {
            Ok(answer) => forwarded.relay(front, other, answer, request.answering).await,
            Err(why) if why.was_sent() => Err(forwarded.lost(address, &why)),
            Err(why) => {
                self.members.evict(&other, &why).await;
                Err(gone(format!("cannot be reached: {why}")))
            }
        }
    }

    /// A forwarded request says that another replica takes this one for the home, perhaps on later news.
    async fn home_of(&self, front: &Front, user: &str, is_forwarded: bool) -> Home {
        if is_forwarded {
            self.homes.doubt(user);
        }
        let settle = async || {
            let home = self.homes.settle(user, is_forwarded).await;
            if let Home::Here = home
                && let Err(error) = front.gateway.guard().take_over(user).await
            {
                tracing::debug!("the repeats in the sessions of \"{user}\" are counted anew: {error}");
            }
            home
        };
        self.homes.of(user).get_or_init(|| Box::pin(settle())).await.clone()
    }
}
