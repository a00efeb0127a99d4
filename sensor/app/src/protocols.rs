//! The list of protocols.

use crate::Protocol;
use crate::descriptor::Descriptor;

macro_rules! protocols {
    ($($name:ident in $folder:ident,)*) => {
        $(pub(crate) mod $folder;)*

        #[allow(non_upper_case_globals, reason = "they are used like the variants of an enum")]
        impl Protocol {
            $(pub const $name: Self = Self::with_id($folder::DESCRIPTOR.id);)*
        }

        pub(crate) const LIST: &[&Descriptor] = &[$(&$folder::DESCRIPTOR,)*];

        /// Goes through [`LIST`] without a loop, so that what `ask` reads of a descriptor is constant.
        #[inline(always)]
        pub(crate) fn find_map<T>(mut ask: impl FnMut(&Descriptor) -> Option<T>) -> Option<T> {
            $(if let Some(answer) = ask(&$folder::DESCRIPTOR) {
                return Some(answer);
            })*
            None
        }
    };
}

// Where two would take the same bytes, the earlier one wins. The order changes no id.
protocols! {
    Tls in tls,
    Smb in smb,
    Http in http,
    Ssh in ssh,
    Http2 in http2,
    Pop3 in pop3,
    Smtp in smtp,
    Ftp in ftp,
    FtpData in ftp_data,
    Imap in imap,
    Rfb in rfb,
    Dns in dns,
    Dcerpc in dcerpc,
    Sip in sip,
    Quic in quic,
    Ntp in ntp,
    Dhcp in dhcp,
    Snmp in snmp,
    Tftp in tftp,
    Ike in ike,
    Krb5 in krb5,
    Rdp in rdp,
    Mqtt in mqtt,
    WebSocket in websocket,
    Doh2 in doh2,
    Ldap in ldap,
    Nfs in nfs,
    Mdns in mdns,
    Pgsql in pgsql,
    BittorrentDht in bittorrent_dht,
    Modbus in modbus,
    Dnp3 in dnp3,
    Enip in enip,
    Socks in socks,
    Telnet in telnet,
}
