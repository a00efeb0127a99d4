//! What EVE calls RDP's numbers.

/// An empty name stands for a number or bit that has none.
type InOrder = &'static [&'static str];
type ByNumber = &'static [(u32, &'static str)];

pub(super) fn nth<T: Copy>(index: impl Into<u32>, table: &[T]) -> Option<T> {
    table.get(index.into() as usize).copied()
}

pub(super) fn lookup(number: u32, names: ByNumber) -> &'static str {
    names.iter().find(|&&(known, _)| known == number).map_or("unknown", |&(_, name)| name)
}

/// The names of the bits that are set, from the lowest.
pub(super) fn flags(bits: impl Into<u32>, names: InOrder) -> impl Iterator<Item = &'static str> {
    let bits = bits.into();
    let set = (0..).zip(names).filter(move |(bit, name)| bits >> bit & 1 != 0 && !name.is_empty());
    set.map(|(_, &name)| name)
}

pub(super) const REQUEST_FLAGS: InOrder = &[
    "restricted_admin_mode_required",
    "redirected_authentication_mode_required",
    "",
    "correlation_info_present",
];

pub(super) const RESPONSE_FLAGS: InOrder =
    &["extended_client_data", "dynvc_gfx", "", "restricted_admin", "redirected_authentication"];

pub(super) const PROTOCOLS: ByNumber =
    &[(0, "rdp"), (1, "ssl"), (2, "hybrid"), (4, "rds_tls"), (8, "hybrid_ex"), (16, "rds_aad")];

pub(super) const FAILURES: InOrder = &[
    "ssl required by server",
    "ssl not allowed by server",
    "ssl cert not on server",
    "inconsistent flags",
    "hybrid required by server",
    "ssl with user auth required by server",
];

pub(super) const VERSIONS: InOrder = &[
    "v4", "unknown", "unknown", "v5", "v10.0", "v10.1", "v10.2", "v10.3", "v10.4", "v10.5",
    "v10.6", "v10.7",
];

pub(super) const KEYBOARDS: InOrder = &["xt", "ico", "at", "enhanced", "1050", "9140", "jp"];

pub(super) const CONNECTIONS: InOrder =
    &["modem", "low_broadband", "satellite", "high_broadband", "wan", "lan", "autodetect"];

/// `pdf` is Suricata's spelling.
pub(super) const CAPABILITIES: InOrder = &[
    "support_errinfo_pdf",
    "want_32bpp_session",
    "support_statusinfo_pdu",
    "strong_asymmetric_keys",
    "",
    "valid_connection_type",
    "support_monitor_layout_pdu",
    "support_netchar_autodetect",
    "support_dynvc_gfx_protocol",
    "support_dynamic_time_zone",
    "support_heartbeat_pdu",
];

pub(super) const BUILDS: ByNumber = &[
    (2195, "Windows 2000"),
    (2600, "Windows XP"),
    (3790, "Windows Server 2003"),
    (6000, "Windows Vista RTM"),
    (6001, "Windows Vista SP1"),
    (6002, "Windows Vista SP2"),
    (7600, "Windows 7 RTM"),
    (7601, "Windows 7 SP1"),
    (9200, "Windows 8"),
    (9600, "Windows 8.1"),
    (10240, "Windows 10 TH1"),
    (10586, "Windows 10 TH2"),
    (14393, "Windows 10 RS1"),
    (15063, "Windows 10 RS2"),
    (16299, "Windows 10 RS3"),
    (17134, "Windows 10 RS4"),
    (17763, "Windows 10 RS5"),
];

/// The common ones of [MS-LCID].
pub(super) const LAYOUTS: ByNumber = &[
    (0x401, "ar-SA"),
    (0x402, "bg-BG"),
    (0x404, "zh-TW"),
    (0x405, "cs-CZ"),
    (0x406, "da-DK"),
    (0x407, "de-DE"),
    (0x408, "el-GR"),
    (0x409, "en-US"),
    (0x40a, "es-ES_tradnl"),
    (0x40b, "fi-FI"),
    (0x40c, "fr-FR"),
    (0x40d, "he-IL"),
    (0x40e, "hu-HU"),
    (0x40f, "is-IS"),
    (0x410, "it-IT"),
    (0x411, "ja-JP"),
    (0x412, "ko-KR"),
    (0x413, "nl-NL"),
    (0x414, "nb-NO"),
    (0x415, "pl-PL"),
    (0x416, "pt-BR"),
    (0x418, "ro-RO"),
    (0x419, "ru-RU"),
    (0x41a, "hr-HR"),
    (0x41b, "sk-SK"),
    (0x41d, "sv-SE"),
    (0x41e, "th-TH"),
    (0x41f, "tr-TR"),
    (0x420, "ur-PK"),
    (0x421, "id-ID"),
    (0x422, "uk-UA"),
    (0x423, "be-BY"),
    (0x424, "sl-SI"),
    (0x425, "et-EE"),
    (0x426, "lv-LV"),
    (0x427, "lt-LT"),
    (0x429, "fa-IR"),
    (0x42a, "vi-VN"),
    (0x439, "hi-IN"),
    (0x43f, "kk-KZ"),
    (0x804, "zh-CN"),
    (0x807, "de-CH"),
    (0x809, "en-GB"),
    (0x80a, "es-MX"),
    (0x80c, "fr-BE"),
    (0x813, "nl-BE"),
    (0x816, "pt-PT"),
    (0xc04, "zh-HK"),
    (0xc0a, "es-ES"),
    (0xc0c, "fr-CA"),
    (0x1009, "en-CA"),
    (0x100c, "fr-CH"),
    (0x1809, "en-IE"),
];
