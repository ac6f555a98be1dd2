//! Collects a reply's body as it arrives, leaving out text that the caller has no use for.

pub struct Body {
    kept: Vec<u8>,
    /// An XML start tag, such as `<MessageText>`. The text that follows it is dropped.
    omits_after: Option<&'static str>,
}

impl Body {
    pub fn new(omits_after: Option<&'static str>) -> Self {
        Self { kept: Vec::new(), omits_after }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.kept.reserve_exact(bytes);
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.len()
    }

    pub fn push(&mut self, mut chunk: &[u8]) {
        let Some(tag) = self.omits_after else { return self.kept.extend_from_slice(chunk) };
        loop {
            // XML escapes each `<` in text, so the next one begins the element's end tag.
            if self.kept.ends_with(tag.as_bytes()) {
                let Some(end_tag) = memchr::memchr(b'<', chunk) else { return };
                chunk = &chunk[end_tag..];
            }
            let Some(tag_end) = memchr::memchr(b'>', chunk) else { return self.kept.extend_from_slice(chunk) };
            self.kept.extend_from_slice(&chunk[..=tag_end]);
            chunk = &chunk[tag_end + 1..];
        }
    }

    pub fn into_bytes(self) -> bytes::Bytes {
        self.kept.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn omitted_text_is_dropped_wherever_the_chunks_end() {
        let xml = "<L><M><Id>1</Id><Text>a &lt;Text> b</Text></M><M><Text></Text><Text/><Id>2</Id></M></L>";
        for size in 1..=xml.len() {
            let mut body = Body::new(Some("<Text>"));
            xml.as_bytes().chunks(size).for_each(|chunk| body.push(chunk));
            assert_eq!(body.into_bytes(), xml.replace("a &lt;Text> b", ""), "chunks of {size}");
        }
    }
}
