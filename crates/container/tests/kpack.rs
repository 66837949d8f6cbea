use std::fs;
use std::io::Cursor;
use std::path::Path;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sha2::{Digest, Sha256};
use waveport_container::kpack::solid::{self, Dissected, Register, RegisterFile};
use waveport_container::kpack::{Archive, Compression, Encoder, Error, Marker, Origin, Writer};

const SCHEMES: [Compression; 2] = [Compression::None, Compression::Zstd { level: 3 }];

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

/// Key, arch and bytes.
type Row = (String, String, Vec<u8>);

fn read_all(bytes: &[u8]) -> Result<Vec<Row>, Error> {
    let archive = Archive::parse(bytes)?;
    let objects = archive.keys().flat_map(|key| archive.objects(key).map(move |(arch, stored)| (key, arch, stored)));
    objects.map(|(key, arch, stored)| Ok((key.to_owned(), arch.to_owned(), stored.read()?))).collect()
}

fn write(rows: &[Row], compression: Compression) -> Vec<u8> {
    let mut out = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut out, "group", "family", compression).unwrap();
    let mut encoder = Encoder::new(compression).unwrap();
    for (key, arch, bytes) in rows {
        writer.add(key, arch, &encoder.encode(bytes.into()).unwrap(), None).unwrap();
    }
    assert_eq!(writer.finish().unwrap(), out.get_ref().len() as u64);
    out.into_inner()
}

fn sample() -> Vec<Row> {
    read_all(&fixture("archives/multiarch_none.kpack")).unwrap()
}

fn toc_offset(archive: &[u8]) -> usize {
    usize::from_le_bytes(archive[8..16].try_into().unwrap())
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..start], new, &bytes[start + old.len()..]].concat()
}

#[test]
fn archives_from_rocms_tools_read_as_their_reader_reads_them() {
    for line in String::from_utf8(fixture("archive_entries.tsv")).unwrap().lines().skip(1) {
        let [file, key, arch, _, size, digest] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let object = Archive::parse(fixture(file)).unwrap().get(key, arch).unwrap().read().unwrap();
        assert_eq!((object.len().to_string(), format!("{:x}", Sha256::digest(object))), (size.into(), digest.into()));
    }
}

#[test]
fn an_uncompressed_archive_has_the_very_bytes_that_rocms_tools_write() {
    let theirs = fixture("archives/multiarch_none.kpack");
    let ours = write(&sample(), Compression::None);
    let from_arches = |bytes: &[u8]| {
        let start = bytes.windows(10).rposition(|window| window == b"gfx_arches").unwrap();
        bytes[start..].to_vec()
    };
    assert!(ours[..toc_offset(&ours) + 20] == theirs[..toc_offset(&theirs) + 20]);
    assert!(from_arches(&ours) == from_arches(&theirs));
}

#[test]
fn what_is_written_reads_back_and_equal_objects_are_stored_once() {
    for compression in SCHEMES {
        let mut rows = sample();
        let once = write(&rows, compression);
        rows.extend(sample().into_iter().map(|(key, arch, bytes)| (format!("other/{key}"), arch, bytes)));
        let twice = write(&rows, compression);
        assert!(read_all(&twice).unwrap() == rows);
        assert_eq!(toc_offset(&twice), toc_offset(&once));
    }
}

#[test]
fn a_second_object_for_one_key_and_arch_is_refused() {
    let mut writer = Writer::new(Cursor::new(Vec::new()), "group", "gfx942", Compression::None).unwrap();
    let blob = Encoder::new(Compression::None).unwrap().encode(b"code".into()).unwrap();
    writer.add("a#0", "gfx942", &blob, Some(Origin { target: "id".into(), source_prefix: "p".into() })).unwrap();
    let error = writer.add("a#0", "gfx942", &blob, None).unwrap_err();
    assert_eq!(error.to_string(), "`a#0` has two code objects for gfx942");
}

#[test]
fn each_of_a_thousand_bit_flips_in_the_frames_gives_an_error_or_the_right_bytes() {
    let (rows, mut random) = (sample(), SmallRng::seed_from_u64(1));
    let good = write(&rows, Compression::default());
    for _ in 0..1000 {
        let mut damaged = good.clone();
        damaged[random.random_range(64..toc_offset(&good))] ^= 1 << random.random_range(0..8);
        let Ok(archive) = Archive::parse(damaged) else { continue };
        for (key, arch, bytes) in &rows {
            assert!(archive.get(key, arch).unwrap().read().ok().is_none_or(|read| read == *bytes));
        }
    }
}

#[test]
fn no_damage_to_the_header_or_the_table_panics() {
    let mut random = SmallRng::seed_from_u64(2);
    for good in SCHEMES.map(|compression| write(&sample(), compression)) {
        for position in (0..68).chain(toc_offset(&good)..good.len()) {
            assert!(read_all(&good[..position]).is_err());
            let mut damaged = good.clone();
            damaged[position] = random.random();
            let _ = read_all(&damaged);
        }
    }
}

#[test]
fn what_an_archive_cannot_mean_is_named() {
    let good = write(&sample(), Compression::default());
    let error = |old: &[u8], new: &[u8]| read_all(&replaced(&good, old, new)).unwrap_err().to_string();
    assert!(error(b"KPAK\x01", b"KPAK\x02").contains("format version 2"));
    assert!(error(b"zstd-per-kernel", b"lzma-per-kernel").contains("the compression scheme `lzma-per-kernel`"));
    assert!(error(b"ordinal\x00", b"ordinal\x7f").contains("names no stored object"));
    assert!(error(b"original_size\xcd", b"original_size\xcf\x01\0\0\0\0\0").contains("more than 4 GiB"));
    assert!(error(b"original_size\xcd", b"original_size\xce\x7f\0").contains("its size is not"));
    assert!(error(b"\xa5hsaco", &[0x91; 100_000]).contains("table of contents"));
}

#[test]
fn a_marker_is_read_up_to_its_end_and_no_further() {
    let binary = fixture("archives/libccob3_host.so");
    let marker = Marker::of_binary(&binary).unwrap();
    assert_eq!(marker.search_paths, ["../.kpack/demo_lib_@GFXARCH@.kpack"]);
    assert_eq!(marker.kernel_name, "demo/stage/lib/libccob3.so");
    let bytes = marker.to_bytes();
    assert!(binary.windows(bytes.len()).any(|window| window == bytes));

    let mut followed = &[&bytes[..], b"rest"].concat()[..];
    assert_eq!((Marker::read(&mut followed), followed), (Ok(marker), &b"rest"[..]));
}

#[test]
fn random_archives_read_back() {
    let mut random = SmallRng::seed_from_u64(3);
    for compression in SCHEMES.repeat(50) {
        let mut row = |_| {
            let key = random.clone().random_iter::<char>().take(random.random_range(0..40)).collect();
            let arch = ["gfx942", "gfx90a:xnack+", ""][random.random_range(0..3)].to_owned();
            let (size, greatest) = (random.random_range(0..4) << random.random_range(0..10), random.random());
            ((key, arch), (0..size).map(|_| random.random_range(0..=greatest)).collect())
        };
        let rows = (0..20).map(&mut row).collect::<std::collections::BTreeMap<(String, _), _>>();
        let rows: Vec<Row> = rows.into_iter().map(|((key, arch), bytes)| (key, arch, bytes)).collect();
        assert!(read_all(&write(&rows, compression)).unwrap() == rows);
    }
}

#[test]
fn a_frame_too_short_for_its_claim_is_refused_before_memory_is_reserved() {
    // Without a size of its own, the frame cannot contradict the table.
    let unsized_frame = zstd::encode_all(&[0; 300][..], 1).unwrap();
    let good = write(&[("a".into(), "gfx942".into(), vec![0; 300])], Compression::default());
    let mut claim = replaced(&good, b"original_size\xcd\x01\x2c", b"original_size\xce\xff\xff\xff\xff");
    claim[72..72 + unsized_frame.len()].copy_from_slice(&unsized_frame);
    assert!(read_all(&claim).unwrap_err().to_string().contains("its size is not the one in the table"));
}

/// Random bytes, cut into instructions at random and with registers anywhere.
fn dissect_at_random<'a>(object: &'a [u8], random: &mut SmallRng) -> Dissected<'a> {
    let (head, rest) = object.split_at(random.random_range(0..=object.len() / 8));
    let (code, tail) = rest.split_at(rest.len() - random.random_range(0..=rest.len() / 8));
    let instructions = code.chunks(random.random_range(4..=20)).map(|bytes| {
        let registers = (0..random.random_range(0..4)).map(|_| Register {
            file: [RegisterFile::Scalar, RegisterFile::Vector, RegisterFile::Accumulator][random.random_range(0..3)],
            number: random.random(),
            is_written: random.random(),
            position: random.random(),
            shift: random.random_range(0..4),
        });
        (bytes, registers.collect())
    });
    Dissected { head, instructions: instructions.collect(), tail }
}

fn random_solid_frame(sizes: &[usize], random: &mut SmallRng) -> (Vec<Row>, Vec<u8>) {
    let row = |(part, &size)| (format!("{part}"), "gfx942".into(), (0..size).map(|_| random.random()).collect());
    let rows: Vec<Row> = sizes.iter().enumerate().map(row).collect();
    let frame = solid::join(&Vec::from_iter(rows.iter().map(|row| dissect_at_random(&row.2, random))));
    (rows, frame)
}

fn write_solid(rows: &[Row], frame: &[u8]) -> Vec<u8> {
    let mut out = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut out, "group", "family", Compression::default()).unwrap();
    let blob = Encoder::new(Compression::default()).unwrap().encode(frame.into()).unwrap();
    for (part, (key, arch, bytes)) in rows.iter().enumerate() {
        writer.add_part(key, arch, &blob, part, bytes).unwrap();
    }
    writer.finish().unwrap();
    out.into_inner()
}

#[test]
fn a_solid_frame_reads_back_however_its_instructions_were_described() {
    let mut random = SmallRng::seed_from_u64(4);
    // The last two have so many forms that their numbers take three bytes.
    for sizes in [&[0][..], &[1, 0, 7], &[300; 9], &[200_000, 5, 500_000], &[1 << 20]] {
        let (rows, frame) = random_solid_frame(sizes, &mut random);
        assert!(read_all(&write_solid(&rows, &frame)).unwrap() == rows, "{sizes:?}");
    }
}

#[test]
fn a_solid_frame_that_was_wrong_before_compression_gives_an_error_or_the_right_bytes() {
    let mut random = SmallRng::seed_from_u64(5);
    let (rows, frame) = random_solid_frame(&[200, 90], &mut random);
    let mut errors = 0;
    for position in 0..frame.len() {
        let mut wrong = frame.clone();
        wrong[position] ^= random.random_range(1..=255);
        match read_all(&write_solid(&rows, &wrong)) {
            Ok(read) => assert!(read == rows, "byte {position}"),
            Err(_) => errors += 1,
        }
        assert!(read_all(&write_solid(&rows, &frame[..position])).is_err(), "cut at {position}");
    }
    assert!(errors > frame.len() / 2);
}

#[test]
fn a_solid_frame_written_by_hand_from_its_documentation_reads() {
    let sizes = [0x92, 18, 0x91, 0x97, 1, 1, 3, 1, 0, 2, 2];
    let v_mov_b32 = [2, 4, 0, 0b01_000, 17, 0b01_100, 0x00, 0x03, 0x00, 0x7e];
    let with_scalar_pair = [1, 4, 0, 0b00_001, 0, 0, 0, 0xc0];
    let streams = [b'<', b'>', 0, 0, 1, 6, 5, 0, 2, 0];
    let frame = [&sizes[..], &v_mov_b32, &with_scalar_pair, &streams].concat();
    // v1 = v5, then v1 = v1, then s[6:7].
    let words = [0x7e02_0305_u32, 0x7e02_0301, 0xc000_0003].map(u32::to_le_bytes);
    let rows = [("a".into(), "gfx942".into(), [b"<", words.as_flattened(), b">"].concat())];
    assert_eq!(read_all(&write_solid(&rows, &frame)).unwrap(), rows);
}
