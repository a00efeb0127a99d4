//! Limits on input, each far above what published rule sets need.

/// Bytes in one rule. The longest in ET Open has under 5,000.
pub const RULE_BYTES: usize = 256 << 10;
/// Lines that one rule may be spread over.
pub const RULE_LINES: usize = 4096;
/// Options in one rule.
pub const RULE_OPTIONS: usize = 1024;
/// Levels of lists and variables within each other.
pub const NESTING: usize = 32;
/// Bytes of one file or archive, unpacked. ET Open has 19 MB.
pub const FILE_BYTES: u64 = 512 << 20;
/// Rules and other statements in all files together, loaded or not.
pub const STATEMENTS: usize = 2_000_000;
/// Levels of folders.
pub const FOLDER_DEPTH: usize = 16;
/// Entries in one dataset or file of reputations, and networks in a MaxMind database.
pub const LIST_ENTRIES: usize = 30_000_000;
/// Bytes of one dataset in memory.
pub const LIST_BYTES: usize = 1 << 30;
/// Bytes of all lists in memory.
pub const ALL_LISTS_BYTES: usize = 2 << 30;
/// Bytes of the JSON object that an alert shows for a dataset's value.
pub const CONTEXT_BYTES: usize = 64 << 10;
