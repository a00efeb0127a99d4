//! An array that grows and shrinks by pages, so that it never moves more than one page.

use std::ops::{Index, IndexMut};

use crate::allocation;

/// The first page is held directly: most tables never leave it. There are thousands of those, so the
/// room grows by only a quarter at a time.
#[derive(Clone, Debug)]
pub(super) struct Paged<T, const PAGE: usize> {
    first: Vec<T>,
    rest: Vec<Vec<T>>,
    len: usize,
}

impl<T, const PAGE: usize> Default for Paged<T, PAGE> {
    fn default() -> Self {
        Self { first: Vec::new(), rest: Vec::new(), len: 0 }
    }
}

impl<T, const PAGE: usize> Paged<T, PAGE> {
    /// The room grows by at least a cache line's worth.
    const LEAST: usize = 64_usize.div_ceil(size_of::<T>());

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.first.get(index).or_else(|| (index < self.len).then(|| &self[index]))
    }

    #[inline]
    pub fn first_page(&self) -> &[T] {
        &self.first
    }

    pub fn push(&mut self, item: T) {
        if self.len >= PAGE && self.len.is_multiple_of(PAGE) {
            self.rest.push(Vec::new());
        }
        let page = self.rest.last_mut().unwrap_or(&mut self.first);
        if page.len() == page.capacity() {
            page.reserve_exact((self.len / 4).max(Self::LEAST).min(PAGE - page.len()));
        }
        page.push(item);
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        let Some(page) = self.rest.last_mut() else {
            let item = self.first.pop();
            if (self.len + Self::LEAST) * 2 <= self.first.capacity() {
                self.first.shrink_to(self.len + self.len / 4);
            }
            return item;
        };
        let item = page.pop();
        if page.is_empty() {
            self.rest.pop();
            if self.rest.len() * 4 <= self.rest.capacity() {
                self.rest.shrink_to(self.rest.len() * 2);
            }
        }
        item
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.first.iter().chain(self.rest.iter().flatten())
    }

    pub fn heap_size(&self) -> usize {
        allocation(self.first.capacity() * size_of::<T>())
            + allocation(self.rest.capacity() * size_of::<Vec<T>>())
            + self.rest.len().saturating_sub(1) * allocation(PAGE * size_of::<T>())
            + self.rest.last().map_or(0, |page| allocation(page.capacity() * size_of::<T>()))
    }
}

impl<T, const PAGE: usize> Index<usize> for Paged<T, PAGE> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.first.get(index).unwrap_or_else(|| &self.rest[index / PAGE - 1][index % PAGE])
    }
}

impl<T, const PAGE: usize> IndexMut<usize> for Paged<T, PAGE> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.first.get_mut(index).unwrap_or_else(|| &mut self.rest[index / PAGE - 1][index % PAGE])
    }
}
