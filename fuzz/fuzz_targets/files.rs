//! Fuzzes every reader of a binary format. Each reader gets every input, since only a magic number tells the formats
//! apart.

#![no_main]

use std::io;

use waveport_aot_pack::{Arguments, Call, Pack};
use waveport_container::Container;
use waveport_container::aks2::Aks2;
use waveport_container::kpack::{Archive, Marker};
use waveport_isa::{Decoder, Listing, Symbol, SymbolKind};
use waveport_object::{Catalog, CodeObject};
use waveport_split::host::{FatBinary, SplitBinary};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    code_object(bytes);
    bundles(bytes);
    archive(bytes);
    kernel_pack(bytes);
    let _ = Aks2::parse(bytes).map(|file| file.open(|_| true));
    host_binary(bytes);
});

fn code_object(bytes: &[u8]) {
    if let Ok(catalog) = Catalog::parse(bytes) {
        catalog.object().symbols().iter().for_each(|symbol| drop(catalog.kernel(symbol.address)));
    }
    let Ok(object) = CodeObject::parse(bytes) else { return };
    let _ = (object.find_kernel("demo::fill"), object.metadata());
    for kernel in object.kernels() {
        let _ = (object.code_at(kernel.entry), kernel.demangled_name());
        assert!(kernel.args.iter().all(|arg| arg.offset + arg.size <= kernel.kernarg_size));
    }
    let processor = object.target().processor;
    let Ok(decoder) = Decoder::new(processor, processor.default_wave_size()) else { return };
    let labels = object.symbols().iter().map(|it| Symbol { address: it.address, name: it.name, kind: SymbolKind::Label });
    if let Some(text) = object.sections().iter().find(|section| section.executable) {
        Listing::new(decoder, text.address, text.data, labels.collect()).write(0..u64::MAX, &mut io::sink()).unwrap();
    }
}

fn bundles(bytes: &[u8]) {
    for bundle in Container::parse(bytes).iter().flat_map(Container::bundles) {
        let Ok(entries) = bundle.open(|_| true) else { continue };
        assert!(entries.iter().all(|entry| entry.bytes.len() as u64 == entry.label.size));
        assert!(entries.into_iter().map(|entry| entry.label).eq(bundle.labels().unwrap()));
    }
}

fn archive(bytes: &[u8]) {
    let Ok(archive) = Archive::parse(bytes) else { return };
    for (_, stored) in archive.keys().flat_map(|key| archive.objects(key)) {
        assert!(stored.read().ok().is_none_or(|object| object.len() as u64 == stored.size()));
    }
}

fn kernel_pack(bytes: &[u8]) {
    for kernel in Pack::parse(bytes).iter().flat_map(|pack| &pack.index.kernels) {
        for value in [0, 16, 256, -1, i64::MAX] {
            let values = vec![value; kernel.interface.arguments.len() + kernel.interface.axes.len()];
            let _ = kernel.pick(Call { values: &values, grid: None, configuration: None }, &mut Arguments::default());
        }
    }
}

fn host_binary(bytes: &[u8]) {
    let _ = (Marker::read(bytes), Marker::of_binary(bytes), SplitBinary::parse(bytes));
    let Ok(Some(binary)) = FatBinary::parse(bytes) else { return };
    let marker = Marker { search_paths: vec!["a.kpack".into()], kernel_name: "a".into() };
    let mut host = Vec::new();
    if binary.host_only(&marker).is_ok_and(|edit| edit.write_to(&mut host).is_ok()) {
        let _ = SplitBinary::parse(&host);
    }
}
