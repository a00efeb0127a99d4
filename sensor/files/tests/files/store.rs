//! The store's folder and its cap.

use std::fs;
use std::path::Path;

use weir_files::Hex;
use weir_files::store::{Store, WhenBehind};

/// Stores a file of one block for each mark, and gives how many were lost.
fn run(dir: &Path, blocks: u64, marks: &[u8]) -> u64 {
    let store = Store::start(dir.into(), blocks * 4096, WhenBehind::Wait).unwrap();
    let queue = store.queue();
    marks.iter().for_each(|&mark| queue.push([mark; 32], vec![mark; 100]));
    drop(store);
    queue.lost()
}

fn kept(dir: &Path) -> Vec<u8> {
    let read = |mark| fs::read(dir.join(format!("{mark:02x}/{}", Hex(&[mark; 32])))).ok();
    (0..10).filter(|&mark| read(mark) == Some(vec![mark; 100])).collect()
}

#[test]
fn the_files_seen_longest_ago_make_room() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(run(dir.path(), 3, &[1, 2, 3, 1, 4]), 0);
    assert_eq!(kept(dir.path()), [1, 3, 4]);
}

#[test]
fn the_cap_holds_across_restarts_and_spares_what_is_not_the_stores() {
    let dir = tempfile::tempdir().unwrap();
    run(dir.path(), 3, &[1, 2, 3]);
    let foreign = dir.path().join("01/notes.txt");
    fs::write(&foreign, "mine").unwrap();
    run(dir.path(), 1, &[5]);
    assert!(kept(dir.path()) == [5] && foreign.exists());
}

#[test]
fn what_cannot_be_written_is_counted() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("file"), "").unwrap();
    assert_eq!([run(&dir.path().join("file"), 3, &[1, 2]), run(dir.path(), 0, &[1])], [2, 1]);
}

#[test]
fn no_folder_is_made_without_a_file() {
    let dir = tempfile::tempdir().unwrap();
    run(&dir.path().join("store"), 3, &[]);
    assert!(!dir.path().join("store").exists());
}
