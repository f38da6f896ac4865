// Package yamlfile reads YAML strictly. It gathers every problem, each with its
// file and line, so that one run shows them all.
package yamlfile

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hpcanary/internal/lib/plaintext"
)

// The limits of a file, far above real use. Values count after aliases and host lists have been expanded.
const (
	maxFileBytes = 8 << 20
	maxDepth     = 32
	maxValues    = 2_000_000
	// maxMarks bounds the lines, commas and colons, each of which costs the parser several hundred bytes.
	maxMarks = 250_000
	// maxTextBytes bounds the text of all values, with aliases expanded.
	maxTextBytes = 32 << 20
	maxProblems  = 200
)

// Problem is one thing wrong in a file.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (p Problem) String() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message) }

// Problems is the error of a file that cannot be used.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// File is a parsed file and what has been found wrong with it so far.
type File struct {
	// Text is the file's content in UTF-8 with plain line ends. Parsing it gives the same values.
	Text string
	Root *Section

	path             string
	errors, warnings Problems
	// expanded counts the values into which host lists and their like have been expanded.
	expanded int
	// canonical has the canonical form of each value that has been read, by its id. Digests are made from it.
	canonical map[string]string
	// localPaths has the canonical form of each path on this host that has been read.
	localPaths map[string]bool
}

// ReadFile stops one byte after the limit on size, so that Parse can refuse a file that is too long.
func ReadFile(path string) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, maxFileBytes+1))
}

// Open parses the file. A syntax error is returned as Problems.
func Open(path string) (*File, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is Open for content that has been read.
func Parse(path string, data []byte) (*File, error) {
	if len(data) > maxFileBytes {
		return nil, Problems{{File: path, Line: 1, Message: "the file is larger than 8 MiB; is it the right one?"}}
	}
	data = normalise(data)
	if countMarks(data) > maxMarks {
		message := fmt.Sprintf("the file has more than %d lines, commas and colons; write long lists of hosts as n[1-9999]", maxMarks)
		return nil, Problems{{File: path, Line: 1, Message: message}}
	}
	root, problem := parseDocument(data)
	if problem != nil {
		problem.File = path
		return nil, Problems{*problem}
	}
	file := &File{path: path, Text: string(data), canonical: map[string]string{}, localPaths: map[string]bool{}}
	file.Root = file.section("", root.Line, root)
	return file, nil
}

// Err returns every problem found so far, in the order of their lines, or nil.
func (f *File) Err() error {
	if len(f.errors) == 0 {
		return nil
	}
	return byLine(f.errors)
}

// Warnings returns what is legal but probably not meant.
func (f *File) Warnings() Problems { return byLine(f.warnings) }

// byLine returns a sorted copy without repeats.
func byLine(problems Problems) Problems {
	sorted := slices.Clone(problems)
	slices.SortStableFunc(sorted, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(sorted)
}

func (f *File) problem(line int, where, message string) Problem {
	const longest = 700
	if where != "" {
		message = where + ": " + message
	}
	return Problem{File: f.path, Line: line, Message: plaintext.Line(message, longest)}
}

func (f *File) reject(line int, where, message string) {
	if f.isOverLimits() {
		return
	}
	f.errors = append(f.errors, f.problem(line, where, message))
	if len(f.errors) == maxProblems {
		notice := fmt.Sprintf("no more than %d problems are listed; mend these first", maxProblems)
		f.errors = append(f.errors, f.problem(line, "", notice))
	}
}

// isOverLimits means that the file has so many problems or values that reading on would take long and show nothing new.
func (f *File) isOverLimits() bool { return len(f.errors) > maxProblems || f.expanded > maxValues }

// resolve follows an alias.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
