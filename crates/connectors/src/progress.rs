use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How much of the input has been read. Clones show the same.
#[derive(Debug, Clone)]
pub struct InputProgress {
    read_bytes: Arc<AtomicU64>,
    total_bytes: Option<u64>,
    dead_letter_count: Arc<AtomicU64>,
}

struct Counted<R>(R, InputProgress);

impl InputProgress {
    pub(crate) fn new(total_bytes: Option<u64>) -> Self {
        Self { read_bytes: Arc::default(), total_bytes, dead_letter_count: Arc::default() }
    }

    pub fn read_bytes(&self) -> u64 {
        self.read_bytes.load(Relaxed)
    }

    /// `None` if an input is a pipe.
    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }

    /// The records that this run has set aside.
    pub fn dead_letter_count(&self) -> u64 {
        self.dead_letter_count.load(Relaxed)
    }

    pub(crate) fn add(&self, size_bytes: u64) {
        self.read_bytes.fetch_add(size_bytes, Relaxed);
    }

    pub(crate) fn add_dead_letter(&self) {
        self.dead_letter_count.fetch_add(1, Relaxed);
    }

    pub(crate) fn counting<R: Read>(&self, bytes: R) -> impl Read + use<R> {
        Counted(bytes, self.clone())
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.add(count as u64))
    }
}
