package web

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

// linkMatrix shows the links between groups of nodes, as one check has measured them.
// A few groups get a table of figures, and many get a grid of symbols.
type linkMatrix struct {
	Check  string
	Groups []string
	// Rows are those of the table.
	Rows [][]linkCell
	// Cells are those of the grid. Lists names the links that do not pass.
	Cells []gridCell
	Lists output.Facts
	// Margin is the grid's room for the groups' names, and Side its whole width. Both are counted in cells.
	Margin, Side int
}

type linkCell struct{ Class, Bandwidth, Latency, Title string }

func linkMatrixOf(check string, links map[string]canary.LinkVisit, now time.Time) linkMatrix {
	const mostGroupsInTable = 8
	matrix := linkMatrix{Check: check}
	for name := range links {
		a, b := results.LinkEnds(name)
		matrix.Groups = append(matrix.Groups, a, b)
	}
	slices.SortFunc(matrix.Groups, compareNames)
	matrix.Groups = slices.Compact(matrix.Groups)
	matrix.Lists.Add("Links not passing", output.JoinNames(linksNotPassing(links)))
	if len(matrix.Groups) <= mostGroupsInTable {
		matrix.fillTable(links, now)
	} else {
		matrix.fillGrid(links, now)
	}
	return matrix
}

// Label is a group's name as the grid has room for it. It keeps both ends, since long names often differ only at one.
func (linkMatrix) Label(group string) string {
	const end = 9
	letters := []rune(group)
	if len(letters) <= 2*end+1 {
		return group
	}
	return string(letters[:end]) + "…" + string(letters[len(letters)-end:])
}

func (m *linkMatrix) fillTable(links map[string]canary.LinkVisit, now time.Time) {
	for _, a := range m.Groups {
		var row []linkCell
		for _, b := range m.Groups {
			name := results.LinkName(a, b)
			row = append(row, linkCellOf(name, links[name], now))
		}
		m.Rows = append(m.Rows, row)
	}
}

func (m *linkMatrix) fillGrid(links map[string]canary.LinkVisit, now time.Time) {
	for y, a := range m.Groups {
		nameWidth := len(m.Label(a))*2/5 + 1 // a letter is about two fifths of a cell wide
		m.Margin = max(m.Margin, nameWidth)
		for x, b := range m.Groups {
			name := results.LinkName(a, b)
			if link, isKnown := links[name]; isKnown {
				cell := linkCellOf(name, link, now)
				m.Cells = append(m.Cells, gridCell{X: x, Y: y, Class: cell.Class, Title: cell.Title})
			}
		}
	}
	m.Side = m.Margin + len(m.Groups)
}

func linksNotPassing(links map[string]canary.LinkVisit) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(links)) {
		if links[name].Status != results.Pass {
			names = append(names, name)
		}
	}
	return names
}

// linkCellOf gives the link's status in place of its bandwidth, if none was measured.
func linkCellOf(name string, link canary.LinkVisit, now time.Time) linkCell {
	if link.Tested == 0 {
		return linkCell{Class: "never", Bandwidth: "–", Title: name + ": never tested"}
	}
	cell := linkCell{Class: symbolOf(link.Status, link.Tested, now), Bandwidth: string(link.Status)}
	if link.Bandwidth > 0 {
		cell.Bandwidth = units.Format(link.Bandwidth, units.BytesPerSecond)
		cell.Latency = units.Format(link.Latency, units.Seconds)
	}
	age := ago(time.Unix(link.Tested, 0), now)
	cell.Title = fmt.Sprintf("%s: %s, %s %s, %s", name, link.Status, cell.Bandwidth, cell.Latency, age)
	if link.Pair != "" {
		cell.Title += ", by the one pair " + link.Pair
	}
	return cell
}
