package yamlfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"hpcanary/internal/lib/plaintext"
)

// Section is a YAML mapping. It remembers which keys were asked for, so that
// Finish can refuse the others.
type Section struct {
	file *File
	// where is the section's place as messages show it, such as checks.login.
	where string
	// id is where with each key in quotes, which makes it unique even if a key holds a dot.
	id      string
	line    int
	entries []entry
	// index gives the position of each key in entries.
	index map[string]int
	asked []string
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (f *File) section(where string, line int, node *yaml.Node) *Section {
	section := &Section{file: f, where: where, line: line, index: map[string]int{}}
	if node == nil || isNull(node) {
		return section
	}
	if node.Kind != yaml.MappingNode {
		f.reject(node.Line, where, "expected keys with values, as in {key: value}")
		return section
	}
	section.gather(node, false)
	return section
}

// gather adds a mapping's own keys, and then those merged in with <<. Its own keys override the merged ones.
func (s *Section) gather(mapping *yaml.Node, isMerged bool) {
	var merges []*yaml.Node
	for pair := range slices.Chunk(joinDecimalCommas(mapping), 2) {
		key := resolve(pair[0])
		value := resolve(pair[1])
		first, repeated := s.index[key.Value]
		switch {
		case key.Tag == "!!merge":
			merges = append(merges, items(value)...)
		case !repeated:
			s.index[key.Value] = len(s.entries)
			s.entries = append(s.entries, entry{key: key.Value, line: key.Line, value: value})
		case !isMerged:
			message := fmt.Sprintf("already set on line %d; keep one of the two", s.entries[first].line)
			s.file.reject(key.Line, s.path(key.Value), message)
		}
	}
	for _, source := range merges {
		if source.Kind != yaml.MappingNode {
			s.file.reject(source.Line, s.where, "<< must name an anchor on keys with values")
			continue
		}
		s.gather(source, true)
	}
}

// items returns the members of a list. A single value is a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	members := make([]*yaml.Node, len(node.Content))
	for i, member := range node.Content {
		members[i] = resolve(member)
	}
	return members
}

func (s *Section) path(key string) string {
	if s.where == "" || key == "" {
		return s.where + key
	}
	return s.where + "." + key
}

func (s *Section) lineOf(key string) int {
	if i, found := s.index[key]; found {
		return s.entries[i].line
	}
	return s.line
}

// take marks the key as known, and returns its value or nil.
func (s *Section) take(key string) *yaml.Node {
	s.asked = append(s.asked, key)
	if i, found := s.index[key]; found {
		return s.entries[i].value
	}
	return nil
}

// Has reports whether the key is written.
func (s *Section) Has(key string) bool {
	_, found := s.index[key]
	return found
}

// Keys lists the keys in the order of the file.
func (s *Section) Keys() []string {
	keys := make([]string, len(s.entries))
	for i, entry := range s.entries {
		keys[i] = entry.key
	}
	return keys
}

// Section returns the mapping under key, which is empty if the key is absent.
func (s *Section) Section(key string) *Section {
	node := s.take(key)
	section := s.file.section(s.path(key), s.lineOf(key), node)
	section.id = s.idOf(key)
	return section
}

// Sections returns the mappings listed under key. A plain value in the list is
// short for a mapping with that value under shortKey.
func (s *Section) Sections(key, shortKey string) []*Section {
	node := s.take(key)
	if node == nil {
		return nil
	}
	var sections []*Section
	for i, member := range items(node) {
		if member.Kind == yaml.ScalarNode {
			name := &yaml.Node{Kind: yaml.ScalarNode, Value: shortKey, Line: member.Line}
			member = &yaml.Node{Kind: yaml.MappingNode, Line: member.Line, Content: []*yaml.Node{name, member}}
		}
		section := s.file.section(s.path(key), member.Line, member)
		section.id = s.idOf(key) + strconv.Itoa(i)
		sections = append(sections, section)
	}
	return sections
}

// Reject records an error at key, or at the section itself if key is empty or absent.
func (s *Section) Reject(key, message string) { s.file.reject(s.lineOf(key), s.path(key), message) }

// Warn records a warning, placed as by Reject.
func (s *Section) Warn(key, message string) {
	warning := s.file.problem(s.lineOf(key), s.path(key), message)
	s.file.warnings = append(s.file.warnings, warning)
}

// Require rejects the section if key is absent. The example shows what to write.
func (s *Section) Require(key, example string) {
	if !s.Has(key) {
		s.Reject("", fmt.Sprintf("%s is missing; add it, as in %s: %s", key, key, example))
	}
}

// Finish rejects every key that was never asked for. Keys that start with "x-"
// are left alone, as a place for anchors.
func (s *Section) Finish() {
	known := slices.Compact(slices.Sorted(slices.Values(s.asked)))
	for _, entry := range s.entries {
		_, isKnown := slices.BinarySearch(known, entry.key)
		isForAnchors := strings.HasPrefix(entry.key, "x-")
		if !isKnown && !isForAnchors && !s.file.isOverLimits() {
			s.Reject(entry.key, "unknown key; "+suggestKey(entry, known))
		}
	}
}

func suggestKey(unknown entry, known []string) string {
	key, value, hasColon := strings.Cut(unknown.key, ":")
	if hasColon && isNull(unknown.value) {
		return fmt.Sprintf("put a space after the colon, as in %s: %s", key, value)
	}
	return Suggest(unknown.key, known)
}

// Suggest names the choice for which word is probably a typo, or else lists all the choices.
func Suggest(word string, choices []string) string {
	word = plaintext.Cut(word, 200)
	maxEdits := min(len(word)/3+1, 3)
	best := ""
	bestDistance := maxEdits + 1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
		if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(choice)))) {
			distance = 1 // two letters have changed places
		}
		if distance < bestDistance {
			best = choice
			bestDistance = distance
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %s?", best)
	case len(choices) == 0:
		return "there is none to choose from"
	}
	return "choose from " + strings.Join(choices, ", ")
}
