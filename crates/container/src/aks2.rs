//! Reads AOTriton's AKS2 files. Each has a 16-byte header, then one xz stream with a directory and the code objects
//! that it lists.

use std::io::{self, Read};

use lzma_rust2::XzReader;

use crate::plain::read_array;
use crate::{Container, Entry, Label};

pub const MAGIC: &[u8; 4] = b"AKS2";

/// A file holds the images of one variant of one kernel, which are far smaller.
const MAX_PAYLOAD_SIZE: u32 = 1 << 30;
const MAX_DICTIONARY_KIB: u32 = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the AKS2 file is cut short")]
    CutShort,
    #[error("the AKS2 file is malformed: {0}")]
    Malformed(&'static str),
    #[error("the AKS2 file is corrupt: {0}")]
    Corrupt(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutShort } else { Self::Corrupt(error.to_string()) }
    }
}

#[derive(Clone, Debug)]
pub struct Aks2Image {
    pub name: String,
    pub threads: u32,
    pub lds_bytes: u32,
    pub label: Label,
    /// In the payload.
    offset: usize,
}

/// An open file. `B` holds its bytes.
pub struct Aks2<B> {
    bytes: B,
    images: Vec<Aks2Image>,
}

impl<B: AsRef<[u8]>> Aks2<B> {
    /// Expands only the directory, unless its names do not give the processor, as in early releases.
    pub fn parse(bytes: B) -> Result<Self, Error> {
        let (header, stream) = open(bytes.as_ref())?;
        let directory = expand(stream, header.directory_size)?;
        let mut file = Self { images: read_directory(&directory, &header)?, bytes };
        if file.images.iter().any(|image| image.label.target.is_none()) {
            let payload = file.payload()?;
            for image in &mut file.images {
                let bare = Container::parse(image.within(&payload)).ok().filter(Container::is_bare_code_object);
                if let Some(label) = bare.and_then(|it| it.bundles()[0].labels().ok()?.pop()) {
                    image.label = Label { position: image.label.position, ..label };
                }
            }
        }
        Ok(file)
    }

    /// Without the empty entries that failed compiles leave.
    pub fn images(&self) -> &[Aks2Image] {
        &self.images
    }

    /// Expands the whole file, and checks its checksum.
    pub fn open(&self, is_wanted: impl Fn(&Label) -> bool) -> Result<Vec<Entry<'static>>, Error> {
        let (payload, wanted) = (self.payload()?, self.images.iter().filter(|image| is_wanted(&image.label)));
        Ok(wanted.map(|it| Entry { label: it.label.clone(), bytes: it.within(&payload).to_vec().into() }).collect())
    }

    fn payload(&self) -> Result<Vec<u8>, Error> {
        let (header, mut stream) = open(self.bytes.as_ref())?;
        let payload = expand(&mut stream, header.payload_size)?;
        // The checksum is compared only by a read that reaches the end.
        if stream.read(&mut [0])? == 0 { Ok(payload) } else { Err(Error::Malformed("it expands beyond its size")) }
    }
}

impl Aks2Image {
    fn within<'a>(&self, payload: &'a [u8]) -> &'a [u8] {
        &payload[self.offset..][..self.label.size as usize]
    }
}

struct Header {
    payload_size: u32,
    count: u32,
    directory_size: u32,
}

fn words<const N: usize>(bytes: &mut &[u8]) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    words.iter_mut().try_for_each(|word| read_array(bytes).map(|bytes| *word = u32::from_le_bytes(bytes)))?;
    Ok(words)
}

fn open(bytes: &[u8]) -> Result<(Header, impl Read), Error> {
    let mut rest = bytes.strip_prefix(MAGIC).ok_or(Error::Malformed("it does not start with `AKS2`"))?;
    let [payload_size, count, directory_size] = words(&mut rest)?;
    if payload_size > MAX_PAYLOAD_SIZE || directory_size > payload_size {
        return Err(Error::Malformed("it claims more than 1 GiB, or a directory larger than itself"));
    }
    Ok((Header { payload_size, count, directory_size }, XzReader::new_mem_limit(rest, false, MAX_DICTIONARY_KIB)))
}

fn expand(stream: impl Read, size: u32) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let is_whole = stream.take(size.into()).read_to_end(&mut bytes)? == size as usize;
    if is_whole { Ok(bytes) } else { Err(Error::Malformed("it expands to less than its size")) }
}

fn read_directory(mut rest: &[u8], header: &Header) -> Result<Vec<Aks2Image>, Error> {
    const OVERRUN: Error = Error::Malformed("its entries overrun its directory");
    let (mut images, mut total) = (Vec::new(), 0);
    let room = u64::from(header.payload_size - header.directory_size);
    for position in 0..header.count as usize {
        let [lds_bytes, threads, offset, size, name_length] = words(&mut rest).map_err(|_| OVERRUN)?;
        let name = rest.split_off(..name_length as usize).ok_or(OVERRUN)?;
        total += u64::from(size);
        if u64::from(offset) + u64::from(size) > room || total > room {
            return Err(Error::Malformed("its images overlap or lie outside it"));
        }
        if size != 0 {
            let name = String::from_utf8_lossy(name.strip_suffix(b"\0").unwrap_or(name)).into_owned();
            let arch = name.rsplit_once(";;arch=").map_or("unknown", |(_, arch)| arch);
            let label = Label::archived(arch, position, size.into());
            images.push(Aks2Image {
                name,
                threads,
                lds_bytes,
                label,
                offset: (header.directory_size + offset) as usize,
            });
        }
    }
    Ok(images)
}
