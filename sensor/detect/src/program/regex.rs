//! PCRE2, with the options and limits that the `pcre2` crate does not reach.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use pcre2_sys as sys;

const DEPTH_LIMIT: u32 = 1500;

/// Checked when it is made, but compiled to machine code at its first use: most never run.
pub struct Regex {
    pattern: Box<[u8]>,
    options: u32,
    match_limit: u32,
    code: OnceLock<Option<Code>>,
}

/// The search used more steps or stack than it may.
pub struct LimitReached;

impl Regex {
    pub fn new(pattern: &[u8], options: u32, match_limit: u32) -> Result<Self, String> {
        Code::compile(pattern, options)?;
        Ok(Self { pattern: pattern.into(), options, match_limit, code: OnceLock::new() })
    }

    pub fn pattern(&self) -> &[u8] {
        &self.pattern
    }

    /// The span of the first match at or after `start`.
    pub fn find(
        &self,
        subject: &[u8],
        start: usize,
        space: &mut MatchSpace,
    ) -> Result<Option<(usize, usize)>, LimitReached> {
        Ok(self.run(subject, start, space)?.first().and_then(|&whole| span(subject, whole)))
    }

    /// What the first group of the first match holds.
    pub fn capture<'a>(&self, subject: &'a [u8], space: &mut MatchSpace) -> Option<&'a [u8]> {
        self.groups(subject, 0, space).get(1).copied()?
    }

    /// What the first match at or after `start` holds in each group that `space` has room for.
    pub fn groups<'a>(
        &self,
        subject: &'a [u8],
        start: usize,
        space: &mut MatchSpace,
    ) -> Vec<Option<&'a [u8]>> {
        let spans = self.run(subject, start, space).unwrap_or_default();
        spans.iter().map(|&[start, end]| subject.get(start..end)).collect()
    }

    /// The number of groups, and that of the one called `name` if there is one.
    pub fn describe_groups(&self, name: &str) -> Option<(usize, Option<usize>)> {
        let (code, name) =
            (Code::compile(&self.pattern, self.options).ok()?, CString::new(name).ok()?);
        let mut count = 0u32;
        // SAFETY: the code is live, the name ends with a zero, and this question is answered in a `u32`.
        let number = unsafe {
            let what = sys::PCRE2_INFO_CAPTURECOUNT;
            sys::pcre2_pattern_info_8(code.0.as_ptr(), what, (&raw mut count).cast());
            sys::pcre2_substring_number_from_name_8(code.0.as_ptr(), name.as_ptr().cast())
        };
        Some((count as usize, usize::try_from(number).ok()))
    }

    /// The spans of the match and of its groups, or none.
    fn run<'s>(
        &self,
        subject: &[u8],
        start: usize,
        space: &'s mut MatchSpace,
    ) -> Result<&'s [[usize; 2]], LimitReached> {
        if start > subject.len() {
            return Ok(&[]);
        }
        let compile = || Code::compile(&self.pattern, self.options).ok().map(Code::with_jit);
        let code = self.code.get_or_init(compile).as_ref().ok_or(LimitReached)?;
        // An empty slice's pointer dangles, and the JIT may read the aligned block around it.
        let text = if subject.is_empty() { c"".as_ptr().cast() } else { subject.as_ptr() };
        let (data, context) = (space.data.as_ptr(), space.context.as_ptr());
        // SAFETY: all pointers are live, `start` is within the subject, `space` is borrowed
        // exclusively, and PCRE2 has set as many pairs of offsets as it says, or all for 0.
        unsafe {
            sys::pcre2_set_match_limit_8(context, self.match_limit);
            match sys::pcre2_match_8(code.0.as_ptr(), text, subject.len(), start, 0, data, context)
            {
                sys::PCRE2_ERROR_NOMATCH => Ok(&[]),
                ..0 => Err(LimitReached),
                set => {
                    let pairs =
                        if set == 0 { sys::pcre2_get_ovector_count_8(data) } else { set as u32 };
                    let first = sys::pcre2_get_ovector_pointer_8(data).cast();
                    Ok(std::slice::from_raw_parts(first, pairs as usize))
                }
            }
        }
    }
}

fn span(subject: &[u8], [start, end]: [usize; 2]) -> Option<(usize, usize)> {
    (end <= subject.len()).then_some((start, end))
}

struct Code(NonNull<sys::pcre2_code_8>);

// SAFETY: PCRE2 does not change compiled code while matching, and ties it to no thread.
unsafe impl Send for Code {}
// SAFETY: as above; `with_jit`, the only change, takes the code by value.
unsafe impl Sync for Code {}

impl Code {
    fn compile(pattern: &[u8], options: u32) -> Result<Self, String> {
        let (mut error, mut offset) = (0, 0);
        // SAFETY: the pattern is passed with its length, and the out-pointers are live.
        let code = unsafe {
            sys::pcre2_compile_8(
                pattern.as_ptr(),
                pattern.len(),
                options,
                &mut error,
                &mut offset,
                null_mut(),
            )
        };
        NonNull::new(code).map(Self).ok_or_else(|| {
            let mut text = [0; 256];
            // SAFETY: the buffer is passed with its length.
            let length =
                unsafe { sys::pcre2_get_error_message_8(error, text.as_mut_ptr(), text.len()) };
            let text = String::from_utf8_lossy(&text[..length.max(0) as usize]);
            format!("{text}, at character {offset}")
        })
    }

    /// Where there is no JIT, the interpreter runs the code as it is.
    fn with_jit(self) -> Self {
        // SAFETY: the code is live and not yet shared.
        unsafe { sys::pcre2_jit_compile_8(self.0.as_ptr(), sys::PCRE2_JIT_COMPLETE) };
        self
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the code is owned, and not used again.
        unsafe { sys::pcre2_code_free_8(self.0.as_ptr()) }
    }
}

/// One thread's working memory, for any regex.
pub struct MatchSpace {
    data: NonNull<sys::pcre2_match_data_8>,
    context: NonNull<sys::pcre2_match_context_8>,
}

// SAFETY: both blocks are plain heap memory that only their owner touches.
unsafe impl Send for MatchSpace {}

impl Default for MatchSpace {
    fn default() -> Self {
        Self::for_groups(1)
    }
}

impl MatchSpace {
    pub fn for_groups(groups: u32) -> Self {
        // SAFETY: null selects the default allocator; the context is checked before it is used.
        unsafe {
            let data = NonNull::new(sys::pcre2_match_data_create_8(groups + 1, null_mut()));
            let context = NonNull::new(sys::pcre2_match_context_create_8(null_mut()));
            let (data, context) = data.zip(context).expect("out of memory");
            sys::pcre2_set_depth_limit_8(context.as_ptr(), DEPTH_LIMIT);
            Self { data, context }
        }
    }
}

impl Drop for MatchSpace {
    fn drop(&mut self) {
        // SAFETY: both are owned, and not used again.
        unsafe {
            sys::pcre2_match_data_free_8(self.data.as_ptr());
            sys::pcre2_match_context_free_8(self.context.as_ptr());
        }
    }
}
