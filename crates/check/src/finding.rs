//! Defines what the checker finds, and prints one finding as a compiler prints an error.

use std::fmt::{self, Display, Formatter};
use std::fs;

use serde::{Deserialize, Serialize};
use waveport_process::messages::{count, printable};

/// Code in these folders is ROCm's or the system's, so a bug's place is that of its caller.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/include/", "/usr/lib/", "/opt/rocm", "/include/hip/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    Unwritten,
    Race,
    Barrier,
    WaveSize,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::OutOfBounds, Self::UseAfterFree, Self::Unwritten, Self::Race, Self::Barrier, Self::WaveSize];

    pub fn name(self) -> &'static str {
        ["out-of-bounds", "use-after-free", "unwritten", "race", "barrier", "wave-size"][self as usize]
    }
}

/// One function of a call stack. It may have been inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// Where something happened, in a kernel or on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// From the innermost.
    pub frames: Vec<Frame>,
    /// Demangled.
    pub kernel: Option<String>,
    /// That of the instruction, in its code object.
    pub address: Option<u64>,
    pub workgroup: Option<[u32; 3]>,
    pub wave: Option<u32>,
    pub lane: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub message: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// This and the places describe its first time.
    pub message: String,
    pub place: Place,
    pub notes: Vec<Note>,
    pub help: Option<String>,
    /// The times that it happened, counting each lane.
    pub count: u64,
}

impl Frame {
    /// `FILE:LINE`, if those are known.
    pub fn position(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}

impl Place {
    /// The innermost frame with a line in the user's own source, or else in any.
    pub fn main_frame(&self) -> Option<&Frame> {
        let mut placed = self.frames.iter().filter(|frame| frame.file.is_some() && frame.line.is_some());
        let is_own =
            |frame: &&Frame| !SYSTEM_FOLDERS.iter().any(|folder| frame.file.iter().any(|file| file.contains(folder)));
        placed.clone().find(is_own).or(placed.next())
    }

    fn write_source(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(frame @ Frame { file: Some(file), line: Some(line), column, .. }) = self.main_frame() else {
            return Ok(());
        };
        writeln!(
            f,
            "  --> {}{}",
            printable(&frame.position().unwrap_or_default()),
            column.map(|it| format!(":{it}")).unwrap_or_default()
        )?;
        // The name comes from the program, and could be that of a device or a pipe.
        let source =
            fs::metadata(file).is_ok_and(|it| it.is_file()).then(|| fs::read(file).ok()).flatten().unwrap_or_default();
        let source = String::from_utf8_lossy(&source);
        let Some(text) = source.lines().nth(*line as usize - 1).map(|text| printable(&text.replace('\t', " "))) else {
            return Ok(());
        };
        let margin = " ".repeat(line.to_string().len());
        writeln!(f, " {margin} |\n {line} | {text}")?;
        match column.filter(|&column| column as usize <= text.len()) {
            Some(column) => writeln!(f, " {margin} | {:>1$}", "^", column as usize),
            None => Ok(()),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_source(f)?;
        if self.frames.len() > 1 || self.main_frame().is_none() || self.kernel.is_none() {
            for (depth, frame) in self.frames.iter().enumerate() {
                let (name, position) =
                    (frame.function.as_deref().unwrap_or("?"), frame.position().or(frame.file.clone()));
                let position = position.map(|position| format!(" at {position}")).unwrap_or_default();
                writeln!(
                    f,
                    "   = {} `{}`{}",
                    if depth == 0 { "in" } else { "from" },
                    printable(&shortened(name)),
                    printable(&position)
                )?;
            }
        }
        let Some(kernel) = &self.kernel else { return Ok(()) };
        write!(f, "   = kernel `{}`", printable(&shortened(kernel)))?;
        self.workgroup.iter().try_for_each(|[x, y, z]| write!(f, ", workgroup {x},{y},{z}"))?;
        self.wave.iter().try_for_each(|wave| write!(f, ", wave {wave}"))?;
        self.lane.iter().try_for_each(|lane| write!(f, ", lane {lane}"))?;
        self.address
            .iter()
            .filter(|_| self.main_frame().is_none())
            .try_for_each(|address| write!(f, ", at {address:#x} of its code object"))?;
        writeln!(f)
    }
}

/// JSON has the whole name.
fn shortened(name: &str) -> String {
    const LIMIT: usize = 120;
    name.char_indices().nth(LIMIT).map_or_else(|| name.to_owned(), |(end, _)| format!("{}…", &name[..end]))
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}\n{}", self.kind.name(), printable(&self.message), self.place)?;
        if self.count > 1 {
            writeln!(f, "   = this happened {}", count(self.count as usize, "time"))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "note: {}\n{}", printable(&note.message), note.place))?;
        self.help.iter().try_for_each(|help| writeln!(f, "help: {help}"))
    }
}
