package plaintext

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewDecoder reads a file that a user has saved, and gives UTF-8 without a byte order mark.
// The mark says whether the file is UTF-8 or UTF-16. A file without one is passed on unchanged,
// so that its parser can name the line that is not UTF-8. Line ends are left as they are.
func NewDecoder(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// Decode is NewDecoder for content that has been read.
func Decode(content []byte) []byte {
	text, _ := io.ReadAll(NewDecoder(bytes.NewReader(content))) // broken UTF-16 gives U+FFFD, and no error
	return text
}
