package output

import (
	"strings"
	"time"

	"hpcanary/results"
)

// Sheet is a screen of probe or status, in parts that a page can lay out. It is made of the same texts as the screen.
type Sheet struct {
	// Status is that of the Word, such as NO-GO or WARN. The Subject follows the word.
	Status        results.Status
	Word, Subject string
	// When is in the zone to print in, and Remark follows it.
	When      time.Time
	Remark    string
	Sentences []string
	// Opening says what is wrong, and what to do next. Closing has what can wait until after the nodes and the Checks.
	Opening, Closing []Section
	Checks           Table
	// Changes are those since a saved run.
	Changes Facts
	Scaling []Table
}

// Section is some facts under a title. Its Status, if it has one, is that of the worst of them.
type Section struct {
	Title  string
	Status results.Status
	Facts  Facts
}

// mostOnSheet bounds each list of a sheet. It is far more than a screen shows, since a page's reader may have no way to ask for the rest.
const mostOnSheet = 200

// addSection leaves out a section that has no facts.
func addSection(sections *[]Section, title string, status results.Status, facts Facts) {
	if len(facts) > 0 {
		*sections = append(*sections, Section{Title: title, Status: status, Facts: facts})
	}
}

// factsOf takes a line without a label for more of the one before it.
func factsOf(lines []labelledLine) (facts Facts) {
	for _, line := range lines {
		text := strings.ReplaceAll(line.text, NoBreak, " ")
		if line.label == "" && len(facts) > 0 {
			last := &facts[len(facts)-1]
			last.Texts = append(last.Texts, text)
		} else {
			facts.Add(line.label, text)
		}
	}
	return facts
}
