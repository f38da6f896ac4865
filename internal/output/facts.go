package output

import (
	"slices"
)

// Facts are labelled lines of text, as an incident, an alert and a page show them.
type Facts []fact

// fact is a few lines under one label.
type fact struct {
	Label string
	Texts []string
	kind  factKind
}

type factKind int

const (
	// proseFact is our own words.
	proseFact factKind = iota
	// quotedFact is what another program said.
	quotedFact
	// commandFact is a command to paste, so it is never wrapped.
	commandFact
)

// IsVerbatim reports whether a page should set the texts as code.
func (f fact) IsVerbatim() bool { return f.kind != proseFact }

// Add adds a fact in our own words. It leaves out each empty text, and a fact that has no other.
func (f *Facts) Add(label string, texts ...string) { f.add(proseFact, label, texts...) }

// AddQuote adds what another program said, unless that is empty.
func (f *Facts) AddQuote(label, text string) { f.add(quotedFact, label, text) }

// AddCommand adds a command for the reader to paste, unless it is empty.
func (f *Facts) AddCommand(label, command string) { f.add(commandFact, label, command) }

func (f *Facts) add(kind factKind, label string, texts ...string) {
	texts = withoutEmpty(texts)
	if len(texts) > 0 {
		*f = append(*f, fact{Label: label, Texts: texts, kind: kind})
	}
}

// withoutEmpty removes the empty texts, in place.
func withoutEmpty(texts []string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Print writes each fact's texts in a column beside its label.
func (f Facts) Print(screen Screen) {
	const column = 12
	for _, one := range f {
		label := one.Label
		for _, text := range one.Texts {
			if one.kind == commandFact {
				text = unbreakable(text)
			}
			screen.Labelled(label, column, text)
			label = ""
		}
	}
}
