package journey

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// editor changes a text at the places that its parser has given.
type editor struct {
	text  string
	edits []edit
}

// edit puts words in the place of a part of the text, which may be empty.
type edit struct {
	from, to uint
	words    string
}

func (e *editor) add(at syntax.Pos, words string) { e.replace(at, at, words) }

func (e *editor) replace(from, to syntax.Pos, words string) {
	e.edits = append(e.edits, edit{from: from.Offset(), to: to.Offset(), words: words})
}

// edited gives a part of the text. All edits must lie in that part, and those at one place keep their order.
func (e *editor) edited(from, to uint) string {
	slices.SortStableFunc(e.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	var text strings.Builder
	for _, one := range e.edits {
		text.WriteString(e.text[from:one.from] + one.words)
		from = one.to
	}
	return text.String() + e.text[from:to]
}
