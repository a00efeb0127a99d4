//! The first release's names for fields and facts. Nothing else in weir uses them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use weir_wire::Direction;

use crate::cut::Reader;
use crate::field::{AnyField, Downcast};
use crate::protocols::dcerpc::Carrier;
pub use crate::protocols::dcerpc::{RpcFacts, RpcInterface};
pub use crate::protocols::ftp_data::Transfer;
pub use crate::protocols::http::UriPart;
pub use crate::protocols::tls::{TlsFacts, TlsState, Validity};
use crate::protocols::{dcerpc, ftp_data, smb, tls};
use crate::{App, FieldId, FileSize, Protocol, Scratch, Shape, Stage, Transaction};

macro_rules! buffers {
    ($($variant:ident $name:literal)*) => {
        /// See [`FieldId`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
        pub enum Buffer { $($variant,)* }

        impl Buffer {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

buffers! {
    HttpMethod "http.method" HttpUri "http.uri" HttpUriRaw "http.uri.raw"
    HttpRequestLine "http.request_line" HttpResponseLine "http.response_line"
    HttpProtocol "http.protocol" HttpStatCode "http.stat_code" HttpStatMsg "http.stat_msg"
    HttpStart "http.start" HttpHeader "http.header" HttpHeaderRaw "http.header.raw"
    HttpHeaderNames "http.header_names" HttpRequestHeader "http.request_header"
    HttpResponseHeader "http.response_header" HttpCookie "http.cookie" HttpHost "http.host"
    HttpHostRaw "http.host.raw" HttpUserAgent "http.user_agent" HttpAccept "http.accept"
    HttpAcceptEnc "http.accept_enc" HttpAcceptLang "http.accept_lang" HttpReferer "http.referer"
    HttpConnection "http.connection" HttpContentLen "http.content_len"
    HttpContentType "http.content_type" HttpLocation "http.location" HttpServer "http.server"
    HttpRequestBody "http.request_body" HttpResponseBody "http.response_body" FileData "file.data"
    FileName "file.name" DnsQuery "dns.query" TlsSni "tls.sni" TlsRandom "tls.random"
    TlsRandomTime "tls.random_time" TlsRandomBytes "tls.random_bytes" Ja3Hash "ja3.hash"
    Ja3String "ja3.string" Ja3sHash "ja3s.hash" Ja3sString "ja3s.string" Ja4Hash "ja4.hash"
    TlsCerts "tls.certs" TlsCertSubject "tls.cert_subject" TlsCertIssuer "tls.cert_issuer"
    TlsCertSerial "tls.cert_serial" TlsCertFingerprint "tls.cert_fingerprint" SshProto "ssh.proto"
    SshSoftware "ssh.software" SshHassh "ssh.hassh" SshHasshString "ssh.hassh.string"
    SshHasshServer "ssh.hassh.server" SshHasshServerString "ssh.hassh.server.string"
    SmbNamedPipe "smb.named_pipe" SmbShare "smb.share" SmbNtlmsspUser "smb.ntlmssp_user"
    SmbNtlmsspDomain "smb.ntlmssp_domain" DcerpcStubData "dcerpc.stub_data" SipMethod "sip.method"
    SipUri "sip.uri" SipRequestLine "sip.request_line" SipResponseLine "sip.response_line"
    SipProtocol "sip.protocol" SipStatCode "sip.stat_code" SipStatMsg "sip.stat_msg"
    SipHeader "sip_header" SipBody "sip_body"
}

impl Buffer {
    pub const COUNT: usize = Self::ALL.len();

    pub const fn index(self) -> usize {
        self as usize
    }

    fn field(self) -> FieldId {
        static FIELDS: std::sync::LazyLock<Vec<FieldId>> = std::sync::LazyLock::new(|| {
            let field = |buffer: &Buffer| FieldId::from_keyword(buffer.name());
            Buffer::ALL.iter().map(|buffer| field(buffer).expect("no keyword is dropped")).collect()
        });
        FIELDS[self.index()]
    }

    fn of(field: FieldId) -> Option<Self> {
        Self::ALL.iter().copied().find(|buffer| buffer.field() == field)
    }

    pub fn from_sticky(keyword: &str) -> Option<Self> {
        Self::of(FieldId::from_keyword(keyword)?)
    }

    pub fn from_modifier(keyword: &str) -> Option<Self> {
        Self::of(FieldId::from_modifier(keyword)?)
    }

    pub fn protocols(self) -> &'static [Protocol] {
        self.field().protocols()
    }

    pub fn stage(self, direction: Direction) -> Option<Stage> {
        self.field().spec().stage_in(direction)
    }

    pub fn shape(self) -> Shape {
        self.field().spec().shape.unwrap_or(Shape::Single)
    }
}

/// See [`FieldId::compile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facts<'a> {
    None,
    Dns { opcode: u8 },
    Tls(TlsFacts),
    Ftp { bounce: bool },
    FtpData(Transfer),
    Rpc(RpcFacts<'a>),
}

impl<'a> Transaction<'a> {
    fn reader(&self, buffer: Buffer) -> Option<&'static dyn AnyField> {
        buffer.field().of(self.protocol)
    }

    fn window(&self, buffer: Buffer, index: usize) -> Option<&'a crate::window::Window> {
        self.reader(buffer)?.window(self.content, self.at(), index)
    }

    fn listed(&self, buffer: Buffer) -> impl Iterator<Item = &'a [u8]> {
        // The keyword's own slot may be needed for reading it.
        let slot = match buffer {
            Buffer::HttpRequestHeader => "request headers",
            Buffer::HttpResponseHeader => "response headers",
            Buffer::FileName => "file names",
            _ => "list",
        };
        let mut values = Reader(self.scratch.derive(slot, |out| {
            self.any_value(buffer.field(), |value| {
                out.extend((value.bytes.len() as u32).to_be_bytes().iter().chain(value.bytes));
                false
            });
        }));
        std::iter::from_fn(move || values.vector(4))
    }

    pub fn count(&self, buffer: Buffer) -> usize {
        match buffer.shape() {
            _ if self.reader(buffer).is_none() => 0,
            Shape::Single => 1,
            Shape::Multi => self.listed(buffer).count(),
            Shape::Window => (0..).map_while(|index| self.window(buffer, index)).count(),
        }
    }

    pub fn buffer(&self, buffer: Buffer, index: usize) -> Option<&'a [u8]> {
        let reader = self.reader(buffer)?;
        match buffer.shape() {
            Shape::Single => reader.single(self.content, self.at()).filter(|_| index == 0),
            Shape::Multi => self.listed(buffer).nth(index),
            Shape::Window => self.window(buffer, index)?.bytes(),
        }
    }

    pub fn window_offset(&self, buffer: Buffer, index: usize) -> u64 {
        self.window(buffer, index).map_or(0, |window| window.offset())
    }

    pub fn file_size(&self, index: usize) -> Option<FileSize> {
        Some(self.window(Buffer::FileData, index)?.size())
    }

    pub fn facts(&self) -> Facts<'a> {
        let (content, direction) = (self.content, self.direction);
        let number =
            |name| FieldId::from_keyword(name)?.of(self.protocol)?.number(self.content, self.at());
        let rpc = dcerpc::Exchange::of(content).or_else(|| smb::Operation::of(content)?.exchange());
        (number("dns.opcode").map(|opcode| Facts::Dns { opcode: opcode as u8 }))
            .or_else(|| (number("ftpbounce")? == 1).then_some(Facts::Ftp { bounce: true }))
            .or_else(|| Some(Facts::Tls(tls::Session::of(content)?.facts(direction))))
            .or_else(|| ftp_data::Download::of(content)?.transfer(direction).map(Facts::FtpData))
            .or_else(|| rpc?.facts(direction).map(Facts::Rpc))
            .unwrap_or(Facts::None)
    }

    pub fn http_field(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.part(Buffer::HttpHeader.field(), str::from_utf8(name).ok()?)
    }

    pub fn uri_part(&self, buffer: Buffer, part: UriPart) -> Option<&'a [u8]> {
        self.part(buffer.field(), part.name())
    }

    /// The protocol's own member of [`Self::describe`].
    pub fn eve(&self) -> Map<String, Value> {
        let mut members: Map<_, _> = serde_json::from_str(&self.describe()).unwrap_or_default();
        members.retain(|name, _| Some(name.as_str()) == self.protocol.log_type());
        members
    }
}

impl App {
    /// [`Self::visit_changed`], after which finished transactions are freed.
    pub fn visit(
        &mut self,
        direction: Direction,
        scratch: &mut Scratch,
        visitor: impl FnMut(&Transaction),
    ) {
        self.visit_changed(direction, scratch, visitor);
        self.visit_finished(scratch, |_| {});
    }

    /// See [`Self::visit_current`].
    pub fn current_eve(&self, direction: Direction) -> Option<(u64, Map<String, Value>)> {
        let mut found = None;
        self.visit_current(direction, |current| found = Some((current.id, current.eve())));
        found
    }
}
