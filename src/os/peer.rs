//! The local process at the other end of a TCP connection.

use std::{io, net::SocketAddr, sync::Arc};

/// A process on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LocalProcess {
    /// Tells it from every other process, also from a later one with its pid. A gateway that it
    /// started on stdio would know it by the same key.
    pub key: Arc<str>,
    /// Its pid.
    pub pid: u32,
    /// The id of the user who opened the connection.
    pub user: u32,
}

/// The process that connected from `peer` to our `local` address. None if it is on another machine
/// or in another container, if it is a known proxy or may not be inspected, and on every
/// system but Linux.
///
/// This reads `/proc`, so call it off the serving thread, and once for each connection.
pub fn process_behind(local: SocketAddr, peer: SocketAddr) -> io::Result<Option<LocalProcess>> {
    if !may_be_local(local, peer) {
        return Ok(None);
    }
    cfg_select! {
        target_os = "linux" => linux::process_behind(local, peer),
        _ => Ok(None),
    }
}

/// Whether [`process_behind`] is worth a thread. This asks nothing of the system.
pub fn may_be_local(local: SocketAddr, peer: SocketAddr) -> bool {
    cfg!(target_os = "linux") && (peer.ip().to_canonical().is_loopback() || peer.ip() == local.ip())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        cmp::Reverse,
        collections::VecDeque,
        fs, io, iter,
        net::{IpAddr, SocketAddr},
        os::unix::fs::MetadataExt,
    };

    use parking_lot::Mutex;
    use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

    use super::LocalProcess;
    use crate::os::{
        lineage,
        process::{Stat, ids_in},
    };

    // From sock_diag(7).
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    const REQUEST_BYTES: u32 = 72;
    const TYPE_AT: usize = 4;
    const ERROR_AT: usize = 16;
    const UID_AT: usize = 80;
    const INODE_AT: usize = 84;

    /// Programs that connect on behalf of others, and need add no header that says so.
    const PROXIES: [&str; 20] = [
        "nginx",
        "openresty",
        "haproxy",
        "envoy",
        "caddy",
        "traefik",
        "httpd",
        "apache2",
        "linkerd2-proxy",
        "ztunnel",
        "socat",
        "ssh",
        "sshd",
        "sshd-session",
        "stunnel",
        "docker-proxy",
        "containerd",
        "cloudflared",
        "tailscaled",
        "ngrok",
    ];

    const RECENT_CALLERS: usize = 16;

    /// How far from a caller's last descriptor its next is sought, before all of them are listed.
    const NEARBY: u32 = 16;

    /// The pids that were last found, each with its descriptor. A caller tends to connect again, which
    /// spares a walk of all processes.
    static RECENT: Mutex<VecDeque<(u32, u32)>> = Mutex::new(VecDeque::new());

    pub fn process_behind(local: SocketAddr, peer: SocketAddr) -> io::Result<Option<LocalProcess>> {
        let Some((user, inode)) = socket_between(peer, local)? else { return Ok(None) };
        let link = format!("socket:[{inode}]");
        // Held throughout, so that a burst of connections from one process makes one walk.
        let mut recent = RECENT.lock();
        let nearby = |&(pid, last): &(u32, u32)| {
            let numbers =
                (0..=NEARBY).flat_map(|step| [last.saturating_add(step + 1), last.saturating_sub(step)]);
            descriptor_among(pid, numbers, &link)
        };
        let anywhere = |pid| descriptor_among(pid, numbers_in(&format!("/proc/{pid}/fd")), &link);
        let found = recent.front().and_then(nearby);
        let found = found.or_else(|| recent.iter().find_map(|(pid, _)| anywhere(*pid)));
        // A child has its parent's sockets from its fork to its exec, and for good if it makes none.
        let parent = |&(pid, _): &(u32, u32)| anywhere(Stat::of(pid)?.parent);
        let eldest = || iter::successors(processes_of(user).find_map(anywhere), parent).last();
        let Some((pid, descriptor)) = found.or_else(eldest) else { return Ok(None) };
        recent.retain(|(known, _)| *known != pid);
        recent.truncate(RECENT_CALLERS - 1);
        recent.push_front((pid, descriptor));
        if Stat::of(pid).is_some_and(|stat| PROXIES.contains(&&*stat.program)) {
            return Ok(None);
        }
        Ok(lineage::key_of(pid).map(|key| LocalProcess { key: key.into(), pid, user }))
    }

    /// The user and inode of the socket at `from`. The kernel finds it by hash, whereas reading
    /// `/proc/net/tcp` takes milliseconds on an idle machine and seconds on a busy one.
    fn socket_between(from: SocketAddr, to: SocketAddr) -> io::Result<Option<(u32, u32)>> {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
        let kernel = net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
        net::send(&kernel, &request(from, to), SendFlags::empty())?;
        let mut reply = [0; 512];
        net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
        let word = |at: usize| [reply[at], reply[at + 1], reply[at + 2], reply[at + 3]];
        if reply[TYPE_AT..].starts_with(&SOCK_DIAG_BY_FAMILY.to_ne_bytes()) {
            let (user, inode) = (u32::from_ne_bytes(word(UID_AT)), u32::from_ne_bytes(word(INODE_AT)));
            // A socket that its process has closed has no inode.
            return Ok((inode != 0).then_some((user, inode)));
        }
        match io::Error::from_raw_os_error(i32::from_ne_bytes(word(ERROR_AT)).saturating_neg()) {
            error if error.kind() == io::ErrorKind::NotFound => Ok(None),
            error => Err(error),
        }
    }

    /// An `nlmsghdr` and an `inet_diag_req_v2` that asks for exactly one socket.
    fn request(from: SocketAddr, to: SocketAddr) -> Vec<u8> {
        let is_v4 = from.ip().to_canonical().is_ipv4();
        let family = if is_v4 { AddressFamily::INET } else { AddressFamily::INET6 };
        let octets = |address: SocketAddr| match address.ip().to_canonical() {
            IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let (sequence_and_sender, any_state, any_interface, no_cookie) =
            ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
        [
            &REQUEST_BYTES.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST.to_ne_bytes(),
            &sequence_and_sender,
            &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
            &any_state,
            &from.port().to_be_bytes(),
            &to.port().to_be_bytes(),
            &octets(from),
            &octets(to),
            &any_interface,
            &no_cookie,
        ]
        .concat()
    }

    fn processes_of(user: u32) -> impl Iterator<Item = u32> {
        let is_theirs =
            move |pid: &u32| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == user);
        numbers_in("/proc").into_iter().filter(is_theirs)
    }

    /// `pid`, and the one of its descriptors `numbers` that leads to `link`.
    fn descriptor_among(pid: u32, numbers: impl IntoIterator<Item = u32>, link: &str) -> Option<(u32, u32)> {
        let is_it =
            |number: &u32| fs::read_link(format!("/proc/{pid}/fd/{number}")).is_ok_and(|it| it == *link);
        Some((pid, numbers.into_iter().find(is_it)?))
    }

    /// The highest first, since a new process or descriptor tends to have a high number.
    fn numbers_in(folder: &str) -> Vec<u32> {
        let mut numbers: Vec<_> = ids_in(folder).collect();
        numbers.sort_unstable_by_key(|number| Reverse(*number));
        numbers
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn the_process_is_found_while_it_holds_the_connection() {
        let _held = crate::os::process::hold_launches();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (accepted, peer) = listener.accept().unwrap();
        let local = accepted.local_addr().unwrap();
        let found = process_behind(local, peer).unwrap().unwrap();
        assert_eq!((found.pid, found.user), (std::process::id(), rustix::process::geteuid().as_raw()));

        let mapped = |address: SocketAddr| format!("[::ffff:127.0.0.1]:{}", address.port()).parse().unwrap();
        assert_eq!(process_behind(mapped(local), mapped(peer)).unwrap(), Some(found));
        drop(client);
        assert_eq!(process_behind(local, peer).unwrap(), None);
    }
}
