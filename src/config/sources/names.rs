//! Giving each server of a roster a name of its own.

use std::collections::HashMap;

use super::source::Provenance;
use crate::config::model::ServerConfig;

/// The kind of file that an entry stands in, and how deep a project's is. The greater takes the other's place.
pub type Rank = (Provenance, usize);

#[derive(Default)]
pub struct Names {
    pub servers: Vec<ServerConfig>,
    /// The names that are taken, and how often each was asked for.
    names: HashMap<String, usize>,
    /// By client or file, and name: the rank of the entry that counts so far, and its index.
    rivals: HashMap<(String, String), (Rank, usize)>,
}

impl Names {
    /// Adds a server, or, if its `family` has one of that name at another rank, keeps the higher of the two.
    /// That is worth a warning, unless the client `merges` them.
    pub fn contend(
        &mut self,
        mut server: ServerConfig,
        family: &str,
        rank: Rank,
        suffix: Option<&str>,
        merges: bool,
    ) {
        let key = (family.to_owned(), server.name.clone());
        let Some((held, index)) = self.rivals.get_mut(&key).filter(|(held, _)| *held != rank) else {
            self.rivals.entry(key).or_insert((rank, self.servers.len()));
            return self.push(server, suffix);
        };
        let winner = &mut self.servers[*index];
        if rank > *held {
            *held = rank;
            server.name.clone_from(&winner.name);
            std::mem::swap(winner, &mut server);
        }
        if !merges {
            winner
                .warnings
                .push(format!("it takes the place of the entry of the same name at {}", server.origin));
        }
    }

    /// Adds a server; if its name is taken, with its client's name or a number after it.
    pub fn push(&mut self, mut server: ServerConfig, client: Option<&str>) {
        if self.names.contains_key(&server.name) {
            match client {
                Some(client) => server.name = format!("{}@{client}", server.name),
                None => server
                    .warnings
                    .push(format!("renamed, since an earlier server is called \"{}\"", server.name)),
            }
        }
        let stem = server.name.clone();
        while self.names.contains_key(&server.name) {
            let asked = self.names.entry(stem.clone()).and_modify(|asked| *asked += 1).or_default();
            server.name = format!("{stem}-{asked}");
        }
        self.names.insert(server.name.clone(), 1);
        self.servers.push(server);
    }
}
