//! Generates the package names and requirements that tie the host wheel and the device wheels together.

use std::fs;
use std::path::Path;

use serde_json::json;
use waveport_container::kpack::ARCH_PLACEHOLDER;

use super::Options;
use super::contents::Contents;
use crate::error::{At, Result, invalid};
use crate::{arch, files};

/// The input wheel's identity.
pub(super) struct Distribution {
    pub name: String,
    pub dist_info: String,
    version: String,
    tags: Vec<String>,
    metadata: String,
}

/// Whether text can be a package's name, version, tag or label without changing the meaning of what it goes into.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c))
}

/// The name of an unpacked wheel's folder of metadata.
pub fn dist_info(root: &Path) -> Result<String> {
    let names = fs::read_dir(root).at(root)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    match &Vec::from_iter(names.filter(|name| name.ends_with(".dist-info")))[..] {
        [only] => Ok(only.clone()),
        all => Err(invalid(root, format!("a wheel has one .dist-info folder, and this has {}", all.len()))),
    }
}

impl Distribution {
    pub fn read(root: &Path) -> Result<Self> {
        let dist_info = &dist_info(root)?;
        let (metadata_path, wheel_path) = (root.join(dist_info).join("METADATA"), root.join(dist_info).join("WHEEL"));
        let metadata = read_text(&metadata_path)?;
        Ok(Self {
            name: fields(&metadata, "Name", &metadata_path)?.swap_remove(0),
            version: fields(&metadata, "Version", &metadata_path)?.swap_remove(0),
            tags: fields(&read_text(&wheel_path)?, "Tag", &wheel_path)?,
            dist_info: dist_info.clone(),
            metadata,
        })
    }

    /// What the names of its archives start with.
    pub fn group(&self) -> String {
        self.name.to_lowercase().replace('-', "_")
    }

    /// The file name, without `.whl`, of a package with this one's version and tags.
    pub fn stem(&self, name: &str) -> String {
        let part = |index| {
            let mut values: Vec<_> = self.tags.iter().filter_map(|tag| tag.split('-').nth(index)).collect();
            values.sort();
            values.dedup();
            values.join(".")
        };
        format!("{}-{}-{}-{}", self.release(name), part(0), part(1), part(2))
    }

    fn release(&self, name: &str) -> String {
        format!("{}-{}", name.replace('-', "_"), self.version.replace('-', "_"))
    }

    /// Whether a file or folder has the name of a device wheel for this release and these tags.
    pub fn names_device_wheel(&self, name: &str, options: &Options) -> bool {
        let start = device_name("", options).replace('-', "_");
        let Some((key, _)) = name.strip_prefix(&start).and_then(|rest| rest.split_once('-')) else { return false };
        let stem = self.stem(&device_name(key, options));
        (arch::is_key(key) || arch::is_key(&key.replace('_', "-"))) && name.strip_suffix(".whl").unwrap_or(name) == stem
    }

    /// A device wheel that holds only its metadata so far. `keys` are those of all device wheels.
    pub fn device_wheel(&self, key: &str, keys: &[&str], overlay: &str, options: &Options) -> Contents {
        let Self { name: host, version, .. } = self;
        let name = device_name(key, options);
        let mut metadata = format!(
            "Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nSummary: The {key} GPU code of {host}\n\
             Requires-Dist: {host} == {version}\n"
        );
        for family in keys.iter().filter(|&&other| arch::is_processor(key) && other != key && arch::serves(other, key))
        {
            metadata += &format!("Requires-Dist: {} == {version}\n", device_name(family, options));
        }
        // A requirement for one processor has no counterpart for a family.
        let applies = |requirement: &&String| arch::is_processor(key) || !requirement.contains(ARCH_PLACEHOLDER);
        for requirement in options.device_requirements.iter().filter(applies) {
            metadata += &format!("Requires-Dist: {}\n", requirement.replace(ARCH_PLACEHOLDER, key));
        }
        let tags: String = self.tags.iter().flat_map(|tag| ["Tag: ", tag, "\n"]).collect();
        let mut wheel = Contents::new(self.stem(&name), format!("{}.dist-info", self.release(&name)));
        wheel.set_metadata_file("METADATA", metadata);
        wheel.set_metadata_file(
            "WHEEL",
            format!("Wheel-Version: 1.0\nGenerator: waveport\nRoot-Is-Purelib: false\n{tags}"),
        );
        wheel.set_metadata_file("top_level.txt", format!("{overlay}\n"));
        wheel
    }

    /// The host wheel, then its variant if one is wanted. `keys` are those of the device wheels, sorted.
    pub fn host_wheels(&self, mut host: Contents, keys: &[&str], options: &Options) -> Vec<Contents> {
        let variant = options.variant_label.as_ref().map(|label| {
            let mut variant = host.clone();
            variant.stem += &format!("-{label}");
            variant.set_metadata_file("METADATA", self.host_metadata(keys, options, true));
            variant.set_metadata_file("variant.json", variant_json(keys));
            variant
        });
        host.set_metadata_file("METADATA", self.host_metadata(keys, options, false));
        [host].into_iter().chain(variant).collect()
    }

    fn host_metadata(&self, keys: &[&str], options: &Options, is_variant: bool) -> String {
        let require = |key: &str, condition: &str| {
            format!("Requires-Dist: {} == {}; {condition}\n", device_name(key, options), self.version)
        };
        let mut added = "Requires-Dist: rocm-bootstrap\n".to_owned();
        for target in targets(keys) {
            added += &format!("Provides-Extra: device-{target}\n");
            for key in keys.iter().filter(|key| arch::serves(key, target)) {
                added += &require(key, &format!("extra == \"device-{target}\""));
                if is_variant {
                    added += &require(key, &format!("\"amd :: gfx_arch :: {target}\" in variant_properties"));
                }
            }
        }
        added += "Provides-Extra: device-all\n";
        added.extend(keys.iter().map(|key| require(key, "extra == \"device-all\"")));
        let (headers, description) = split_headers(&self.metadata);
        format!("{}\n{added}{description}", headers.trim_end_matches(['\r', '\n']))
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = files::map(path).at(path)?;
    let text = str::from_utf8(&bytes).map_err(|_| invalid(path, "it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The headers end at the first empty line.
fn split_headers(text: &str) -> (&str, &str) {
    let headers = text.split_inclusive('\n').take_while(|line| !matches!(*line, "\n" | "\r\n"));
    text.split_at(headers.map(str::len).sum())
}

/// The values of a header that must be there.
fn fields(text: &str, name: &str, path: &Path) -> Result<Vec<String>> {
    let headers = split_headers(text).0.lines().filter_map(|line| line.split_once(':'));
    let values: Vec<_> =
        headers.filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1.trim().to_owned()).collect();
    let is_valid = |value: &String| is_name(value) && (name != "Tag" || value.split('-').count() == 3);
    if values.is_empty() || !values.iter().all(is_valid) {
        return Err(invalid(path, format!("it has no valid `{name}` line")));
    }
    Ok(values)
}

fn device_name(key: &str, options: &Options) -> String {
    format!("{}-{}", options.device_prefix, key.replace('_', "-"))
}

fn targets<'a>(keys: &[&'a str]) -> Vec<&'a str> {
    keys.iter().copied().filter(|key| arch::is_processor(key)).collect()
}

fn variant_json(keys: &[&str]) -> String {
    let targets = targets(keys);
    let variants = targets.iter().map(|&target| (target.to_owned(), json!({"amd": {"gfx_arch": [target]}})));
    let document = json!({
        "providers": {"amd": {
            "install-time": true,
            "plugin-api": "amd_variant_provider.plugin:AMDVariantPlugin",
            "requires": ["amd-variant-provider >= 1.0"],
        }},
        "default-priorities": {"namespace": ["amd"], "property": {"amd": {"gfx_arch": targets}}},
        "variants": variants.collect::<serde_json::Map<_, _>>(),
    });
    format!("{document:#}\n")
}
