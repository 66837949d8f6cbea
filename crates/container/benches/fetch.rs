//! Benchmarks fetching one code object from an open kpack archive, and from an archive that is ten times as large.

use std::hint::black_box;
use std::io::{self, Cursor};
use std::time::Instant;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use waveport_container::kpack::{Archive, Compression, Encoder, Writer, key};

const OBJECTS: usize = 1000;
const OBJECT_BYTES: usize = 16 << 10;
const RUNS: usize = 30;
const ARCH: &str = "gfx942";

fn archive(objects: usize) -> io::Result<Archive<Vec<u8>>> {
    let (mut bytes, mut random) = (Cursor::new(Vec::new()), SmallRng::seed_from_u64(0));
    let mut writer = Writer::new(&mut bytes, "bench", ARCH, Compression::default())?;
    let mut encoder = Encoder::new(Compression::default())?;
    for index in 0..objects {
        // Words from a small set compress about as well as code.
        let words =
            (0..OBJECT_BYTES / 4).flat_map(|_| random.random_range(0..64_u32).wrapping_mul(0x9e37_79b9).to_le_bytes());
        writer.add(&key("lib/library.so", index), ARCH, &encoder.encode(words.collect())?, None)?;
    }
    writer.finish()?;
    Archive::parse(bytes.into_inner()).map_err(io::Error::other)
}

/// The mean over objects from all over the archive.
fn microseconds(archive: &Archive<Vec<u8>>, stride: usize) -> f64 {
    let start = Instant::now();
    for index in (0..OBJECTS).step_by(10) {
        let object = archive.get(&key("lib/library.so", index * stride), ARCH).and_then(|stored| stored.read().ok());
        assert_eq!(black_box(object).map(|object| object.len()), Some(OBJECT_BYTES));
    }
    start.elapsed().as_secs_f64() * 1e6 / (OBJECTS / 10) as f64
}

fn main() -> io::Result<()> {
    let (small, large) = (archive(OBJECTS)?, archive(10 * OBJECTS)?);
    let runs = (0..RUNS).map(|_| [microseconds(&small, 1), microseconds(&large, 10)]);
    let [small, large] = runs.fold([f64::INFINITY; 2], |least, run| [least[0].min(run[0]), least[1].min(run[1])]);
    let what = "One object of 16 KiB from an open archive of 10,000";
    println!("| {what} | {large:.1} µs | From one of 1,000, {small:.1} µs | {:.3} |", large / small);
    Ok(())
}
