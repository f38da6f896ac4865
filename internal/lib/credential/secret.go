package credential

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
)

// Secret says where a secret is, and never holds it. It is read at each use, so that it can be renewed.
type Secret struct {
	File     string `json:"file,omitempty"`
	Variable string `json:"variable,omitempty"`
}

// IsSet reports whether the config names a file or a variable.
func (s Secret) IsSet() bool { return s != Secret{} }

// Read returns the secret without the space around it. Its errors leave out the name of
// the file or the variable, in case the secret itself was written in the name's place.
func (s Secret) Read() (string, error) {
	text := os.Getenv(s.Variable)
	if s.File != "" {
		content, err := yamlfile.ReadFile(s.File)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		if err != nil {
			return "", fmt.Errorf("the secret's file cannot be read (%w); name one that this user may read", err)
		}
		text = string(plaintext.Decode(content))
	}
	text = strings.TrimSpace(text)
	switch {
	case text == "" && s.File != "":
		return "", errors.New("the secret's file is empty; write the secret into it")
	case text == "":
		return "", errors.New("the secret's variable is not set; set it in the environment, or use a file")
	case strings.ContainsAny(text, "\r\n\x00"):
		return "", errors.New("the secret has several lines or is not UTF-8; leave only the secret itself")
	}
	return text, nil
}

// End is when the secret expires, if it is a token that says so. Otherwise it is zero.
func (s Secret) End() (time.Time, error) {
	text, err := s.Read()
	if claims, hasDates := readClaims(text); hasDates {
		return claims.validity(s.File).until, err
	}
	return time.Time{}, err
}
