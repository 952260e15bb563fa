//! A user's file as it was read, so that it can be written back in the same encoding.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::document::Document;
use crate::{
    config::{ConfigError, ConfigFile, Host, trust},
    os::files::{self, Replaced},
};

/// A config file that is to be changed.
pub struct UserFile {
    /// As it was named.
    pub path: PathBuf,
    /// Its text, which is empty if there is no such file.
    pub document: Document,
    /// None if there is no such file.
    bytes: Option<Vec<u8>>,
    /// It is a project's file, and the user has confirmed it.
    pub is_trusted: bool,
}

impl UserFile {
    pub fn read(path: &Path, host: &Host) -> Result<Self, ConfigError> {
        let error = |message| ConfigError::new(path, None, message);
        let bytes = match fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|cause| error(format!("cannot be read: {cause}")))?),
        };
        let (text, _, is_malformed) = UTF_8.decode(bytes.as_deref().unwrap_or_default());
        if is_malformed {
            return Err(error("it is not UTF-8 text; save the file as UTF-8".to_owned()));
        }
        // The reader's errors have the line, and advice.
        let file = ConfigFile::parse(path, text.into_owned(), host)?;
        let is_trusted = trust::is_trusted(&file);
        let document = Document::parse(file.dialect.syntax, file.text).map_err(error)?;
        Ok(Self { path: path.to_owned(), document, bytes, is_trusted })
    }

    pub fn exists(&self) -> bool {
        self.bytes.is_some()
    }

    /// Refuses a file that its owner has protected, which a rename would replace all the same.
    pub fn check_writable(&self) -> Result<(), ConfigError> {
        match fs::metadata(&self.path) {
            Ok(metadata) if metadata.permissions().readonly() => {
                Err(ConfigError::new(&self.path, None, "it is read-only, so nothing was changed"))
            }
            _ => Ok(()),
        }
    }

    /// Writes `text`, or with none removes the file, unless another program has saved it since it was read.
    /// A file that was trusted stays so, since the user has seen the change.
    pub fn replace(&self, text: Option<&str>, host: &Host) -> io::Result<Replaced> {
        if let Some(text) = text.filter(|_| self.is_trusted) {
            trust::remember(
                &ConfigFile::parse(&self.path, text.to_owned(), host).map_err(io::Error::other)?,
            )?;
        }
        let bytes = text.map(|text| self.encode(text));
        files::replace(&self.path, self.bytes.as_deref(), bytes.as_deref())
            .map_err(crate::state::naming(&self.path))
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        let Some((encoding, _)) = self.bytes.as_deref().and_then(Encoding::for_bom) else {
            return text.into();
        };
        let marked = format!("\u{feff}{text}");
        if encoding == UTF_8 {
            return marked.into();
        }
        marked
            .encode_utf16()
            .flat_map(if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes })
            .collect()
    }
}
