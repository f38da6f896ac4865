package yamlfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// idOf identifies a key of this section within the file.
func (s *Section) idOf(key string) string { return s.id + strconv.Quote(key) }

// canonicalForm is the same for all spellings of a value, and differs between values.
func canonicalForm[T any](value T) string {
	stringer, isStringer := any(value).(fmt.Stringer)
	if isStringer && !reflect.ValueOf(value).IsZero() {
		return stringer.String()
	}
	text, _ := json.Marshal(value) // a config holds no function or channel
	return string(text)
}

// recordValue makes a value part of the section's digest.
func (s *Section) recordValue(key, canonical string) { s.file.canonical[s.idOf(key)] = canonical }

// Digest is a hash of the values that have been read from the section, except those under the keys that are named.
// It changes with a variable that a value uses, but not with spelling, comments or the order of keys.
func (s *Section) Digest(without ...string) string { return s.digest(without, nil) }

// PortableDigest also leaves out the paths of this host's files, so that it can be compared with another host's.
func (s *Section) PortableDigest(without ...string) string {
	return s.digest(without, s.file.localPaths)
}

func (s *Section) digest(without []string, isIgnored map[string]bool) string {
	var lines []string
	for id, canonical := range s.file.canonical {
		relativeID, isInSection := strings.CutPrefix(id, s.id)
		isLeftOut := slices.ContainsFunc(without, func(key string) bool { return strings.HasPrefix(relativeID, strconv.Quote(key)) })
		if isInSection && !isLeftOut && !isIgnored[canonical] {
			lines = append(lines, relativeID+strconv.Quote(canonical))
		}
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:12])
}
