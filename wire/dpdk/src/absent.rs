//! The same types in a build without DPDK, where no value of them can exist.

use std::convert::Infallible;

use crate::{Error, Layout, Link, Options};

#[derive(Clone, Copy)]
pub struct Dpdk(Infallible);

pub struct Queue(Infallible);

impl Dpdk {
    pub fn start(_: &Options) -> Result<Self, Error> {
        Err(Error::NotBuilt)
    }

    pub fn open(self, _: &str, _: Layout) -> Result<Vec<Queue>, Error> {
        match self.0 {}
    }
}

impl Queue {
    pub fn receive_burst(&mut self, _: impl FnMut(&[&[u8]])) -> usize {
        match self.0 {}
    }

    pub fn send(&mut self, _: &[(&[u8], &[u8])]) -> usize {
        match self.0 {}
    }

    pub fn mac(&self) -> [u8; 6] {
        match self.0 {}
    }

    pub fn link(&self) -> Link {
        match self.0 {}
    }

    pub fn missed(&self) -> u64 {
        match self.0 {}
    }
}

pub struct Backlog(Queue);

impl Backlog {
    pub fn new(queue: Queue) -> Self {
        Self(queue)
    }

    pub fn queue(&mut self) -> &mut Queue {
        &mut self.0
    }

    pub fn port(&self) -> &Queue {
        &self.0
    }

    pub fn fill(&mut self, _: usize) -> usize {
        match self.0.0 {}
    }

    pub fn frame(&self, _: usize) -> &[u8] {
        match self.0.0 {}
    }

    pub fn stamp(&self, _: usize) -> Option<u64> {
        match self.0.0 {}
    }

    pub fn release(&mut self, _: usize) {
        match self.0.0 {}
    }
}
