//! Which rules can match the traffic of one host.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::{AddressSet, Cause, Endpoint, Rule};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Tcp,
    Udp,
}

/// A port, and the application protocol on it if that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub transport: Transport,
    pub port: u16,
    protocol: Option<&'static str>,
}

use Transport::{Tcp, Udp};

/// Name, protocol as rules spell it, transport and usual ports.
const KNOWN: &[(&str, &str, Transport, &[u16])] = &[
    ("dhcp", "dhcp", Udp, &[67, 68]),
    ("dns", "dns", Udp, &[53]),
    ("dns", "dns", Tcp, &[53]),
    ("ftp", "ftp", Tcp, &[21]),
    ("http", "http", Tcp, &[80, 8080]),
    ("https", "tls", Tcp, &[443]),
    ("imap", "imap", Tcp, &[143]),
    ("imaps", "tls", Tcp, &[993]),
    ("ldap", "ldap", Tcp, &[389]),
    ("mysql", "mysql", Tcp, &[3306]),
    ("nfs", "nfs", Tcp, &[2049]),
    ("ntp", "ntp", Udp, &[123]),
    ("pop3", "pop3", Tcp, &[110]),
    ("pop3s", "tls", Tcp, &[995]),
    ("postgresql", "pgsql", Tcp, &[5432]),
    ("rdp", "rdp", Tcp, &[3389]),
    ("sip", "sip", Udp, &[5060]),
    ("smb", "smb", Tcp, &[139, 445]),
    ("smtp", "smtp", Tcp, &[25, 587]),
    ("smtps", "tls", Tcp, &[465]),
    ("snmp", "snmp", Udp, &[161]),
    ("ssh", "ssh", Tcp, &[22]),
    ("telnet", "telnet", Tcp, &[23]),
    ("tls", "tls", Tcp, &[443]),
];

impl Service {
    /// A port that is not well known may speak any protocol.
    pub fn on_port(transport: Transport, port: u16) -> Self {
        let known = KNOWN.iter().find(|known| known.2 == transport && known.3.contains(&port));
        Self { transport, port, protocol: known.map(|known| known.1) }
    }

    fn speaks(&self, wanted: &str) -> bool {
        match (self.protocol, wanted) {
            (None, "dns" | "dcerpc" | "sip" | "nfs" | "krb5") => true,
            (None, "quic" | "dhcp" | "ntp" | "snmp" | "ike" | "tftp") => self.transport == Udp,
            (None, _) => self.transport == Tcp,
            // STARTTLS, and what is carried within.
            (Some("smtp" | "imap" | "pop3" | "ftp" | "ldap" | "pgsql" | "rdp"), "tls") => true,
            (Some("http"), "http1" | "http2" | "doh2" | "websocket") => true,
            (Some("ftp"), "ftp-data") | (Some("smb"), "dcerpc" | "netbios-ssn") => true,
            (Some(spoken), _) => spoken == wanted,
        }
    }
}

/// What one word such as `smtp`, `http:8000`, `udp:514` or `8443` stands for.
#[derive(Debug, Clone)]
pub struct Services(pub Vec<Service>);

impl FromStr for Services {
    type Err = Cause;

    fn from_str(text: &str) -> Result<Self, Cause> {
        let text = text.trim().to_ascii_lowercase();
        let (name, port) = match text.split_once([':', '/']) {
            Some((port, name)) if port.parse::<u16>().is_ok() => (name, Some(port)),
            Some((name, port)) => (name, Some(port)),
            None if text.starts_with(|c: char| c.is_ascii_digit()) => ("tcp", Some(text.as_str())),
            None => (text.as_str(), None),
        };
        let port =
            port.map(|port| port.parse().map_err(|_| Cause::Port(port.into()))).transpose()?;
        let services: Vec<_> = match (name, port) {
            ("tcp", Some(port)) => vec![Service::on_port(Tcp, port)],
            ("udp", Some(port)) => vec![Service::on_port(Udp, port)],
            _ => (KNOWN.iter().filter(|known| known.0 == name))
                .flat_map(|&(_, protocol, transport, usual)| {
                    let ports = port.map_or(usual.to_vec(), |port| vec![port]);
                    ports.into_iter().map(move |port| Service {
                        transport,
                        port,
                        protocol: Some(protocol),
                    })
                })
                .collect(),
        };
        let expected = "a name such as http, smtp or ssh, NAME:PORT, tcp:PORT or udp:PORT";
        if services.is_empty() {
            Err(Cause::argument("service", expected, &text))
        } else {
            Ok(Self(services))
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, if self.transport == Tcp { "tcp" } else { "udp" })?;
        self.protocol.map_or(Ok(()), |protocol| write!(f, " ({protocol})"))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Host {
    /// If empty, the host is anywhere in `HOME_NET`.
    pub addresses: Vec<IpAddr>,
    /// What it listens on.
    pub serves: Vec<Service>,
    /// What it connects to.
    pub uses: Vec<Service>,
}

impl Host {
    pub fn concerns(&self, rule: &Rule, home_net: &AddressSet) -> bool {
        let is_host = |end: &Endpoint| match self.addresses.is_empty() {
            true => end.addresses.overlaps(home_net),
            false => self.addresses.iter().any(|&address| end.addresses.contains(address)),
        };
        if !matches!(&*rule.protocol, "tcp" | "tcp-pkt" | "tcp-stream" | "udp")
            && protocols(rule).is_empty()
        {
            return is_host(&rule.source) || is_host(&rule.destination);
        }
        let toward_server = towards_server(rule);
        let sides =
            [(true, &rule.source, &rule.destination), (false, &rule.destination, &rule.source)];
        let mut sides = sides
            .into_iter()
            .filter(|side| rule.bidirectional || toward_server.is_none_or(|to| to == side.0));
        sides.any(|(_, client, server)| {
            let fits = |service| reaches(rule, client, server, service);
            (is_host(server) && self.serves.iter().any(fits))
                || (is_host(client) && self.uses.iter().any(fits))
        })
    }
}

fn reaches(rule: &Rule, client: &Endpoint, server: &Endpoint, service: &Service) -> bool {
    let transport = match &*rule.protocol {
        "udp" => service.transport == Udp,
        protocol => service.transport == Tcp || !protocol.starts_with("tcp"),
    };
    // `any 80 -> any any` is about replies from port 80, not about clients that happen to use it.
    let client_ports = !server.ports.is_any()
        || client.ports.ranges().last().is_some_and(|range| range.1 >= 32768);
    let by_port = server.ports.contains(service.port) && client_ports;
    let mut named = rule
        .keywords()
        .filter(|keyword| keyword.name == "service")
        .flat_map(|keyword| keyword.argument.split(','));
    let by_service =
        named.any(|name| service.protocol.is_some() && service.speaks(canonical(name.trim())));
    transport
        && (by_port || by_service)
        && protocols(rule).iter().all(|protocol| service.speaks(protocol))
}

fn canonical(protocol: &str) -> &str {
    match protocol {
        "http1" | "http2" | "urilen" | "uricontent" => "http",
        "ssl" | "ja3" | "ja3s" | "ja4" => "tls",
        "ftpdata" => "ftp-data",
        other => other,
    }
}

/// The application protocols that the header and the keywords ask for.
fn protocols(rule: &Rule) -> Vec<&str> {
    let prefixes =
        rule.keywords().filter_map(|keyword| keyword.name.split(['.', '_']).next()).map(canonical);
    let mut protocols: Vec<_> = prefixes
        .filter(|name| matches!(*name, "http" | "tls" | "dns" | "ssh" | "smb" | "sip"))
        .collect();
    let lower = [
        "ip", "ipv4", "ipv6", "ip4", "ip6", "icmp", "icmpv4", "icmpv6", "pkthdr", "sctp", "udp",
        "file",
    ];
    if !lower.contains(&&*rule.protocol) && !rule.protocol.starts_with("tcp") {
        protocols.push(canonical(&rule.protocol));
    }
    protocols
}

/// Whether the rule matches what clients send, if it says or shows so.
fn towards_server(rule: &Rule) -> Option<bool> {
    rule.keywords().find_map(|keyword| match keyword.name.replace('_', ".").as_str() {
        "flow" => keyword.argument.split(',').find_map(|word| match word.trim() {
            "to_server" | "from_client" => Some(true),
            "to_client" | "from_server" => Some(false),
            _ => None,
        }),
        "dns.query" | "tls.sni" | "ja3.hash" | "http.uri" | "http.host" | "http.method"
        | "http.user.agent" => Some(true),
        "http.stat.code" | "http.response.body" | "ja3s.hash" => Some(false),
        _ => None,
    })
}
