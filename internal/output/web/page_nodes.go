package web

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

type nodesPage struct {
	frame
	Only     string
	Machines []machineView
}

type machineView struct {
	Cluster, Tally string
	Checks         []string
	// Size is a class: the more nodes, the smaller their cells.
	Size     string
	Blocks   []nodeBlock
	Lists    output.Facts
	Matrices []matrix
}

// nodeBlock is a group, or part of one, in rows of blockWidth.
type nodeBlock struct {
	Name, Range, Trouble string
	Rows                 int
	Cells                []spot
}

// spot is drawn as the symbol that Class names.
type spot struct {
	X, Y         int
	Class, Title string
}

const blockWidth, blockSize = 16, 128

// WriteNodes goes by one check, or by all if none is named.
func WriteNodes(out io.Writer, view status.View, only string) error {
	return render(out, "nodes", nodesPage{frameOf(view, "./", "nodes", "Nodes"), only, machinesOf(view, only)})
}

// naturally puts c9 before c10.
func naturally(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), len(a)-len(b), strings.Compare(a, b))
}

// compareNodes goes by group and then by name. The nodes that have no group come last.
func compareNodes(a, b status.Node) int {
	switch {
	case a.Group == b.Group:
		return naturally(a.Name, b.Name)
	case a.Group == "":
		return 1
	case b.Group == "":
		return -1
	}
	return naturally(a.Group, b.Group)
}

// symbolOf shrinks a pass as it ages. Trouble stays in full view.
func symbolOf(status results.Status, tested int64, now time.Time) string {
	switch age := now.Sub(time.Unix(tested, 0)); {
	case !status.Valid():
		return "never"
	case status != results.Pass:
		return string(status)
	case age > 7*24*time.Hour:
		return "old"
	case age > 24*time.Hour:
		return "week"
	}
	return "day"
}

func machinesOf(view status.View, only string) (views []machineView) {
	for _, machine := range view.Machines(only) {
		slices.SortFunc(machine.Nodes, compareNodes)
		made := machineView{Cluster: machine.Cluster, Checks: machine.Checks, Size: "many"}
		if len(machine.Nodes) <= 8*blockSize {
			made.Size = "few"
		}
		for rest := machine.Nodes; len(rest) > 0; {
			size := 1
			for size < min(len(rest), blockSize) && rest[size].Group == rest[0].Group {
				size++
			}
			made.Blocks = append(made.Blocks, blockOf(rest[:size], view.Now))
			rest = rest[size:]
		}
		made.Tally, made.Lists = listNodes(machine.Nodes)
		for _, check := range slices.Sorted(maps.Keys(machine.Links)) {
			made.Matrices = append(made.Matrices, matrixOf(check, machine.Links[check], view.Now))
		}
		views = append(views, made)
	}
	return views
}

func blockOf(nodes []status.Node, now time.Time) nodeBlock {
	block := nodeBlock{Name: nodes[0].Group, Rows: (len(nodes) + blockWidth - 1) / blockWidth}
	var names []string
	failing := 0
	for i, node := range nodes {
		title := node.Name + ": never tested"
		if node.Tested > 0 {
			title = fmt.Sprintf("%s: %s in %s, %s", node.Name, strings.TrimSpace(string(node.Status)+" "+string(node.Reason)), node.Check, ago(time.Unix(node.Tested, 0), now))
		}
		block.Cells = append(block.Cells, spot{i % blockWidth, i / blockWidth, symbolOf(node.Status, node.Tested, now), title})
		names = append(names, node.Name)
		if node.Status == results.Fail {
			failing++
		}
	}
	block.Range = plaintext.Cut(hostlist.Fold(names), 60)
	if failing > 0 {
		block.Trouble = fmt.Sprint(failing, " failed")
	}
	return block
}

// listNodes says in words what the grid shows, for those who cannot see it or want to paste it.
func listNodes(nodes []status.Node) (tally string, lists output.Facts) {
	byStatus := map[results.Status]map[string][]string{results.Fail: {}, results.Warn: {}, "": {}}
	counts := map[results.Status]int{}
	for _, node := range nodes {
		counts[node.Status]++
		if byStatus[node.Status] != nil {
			why := strings.Trim(node.Check+": "+string(node.Reason), ": ")
			byStatus[node.Status][why] = append(byStatus[node.Status][why], node.Name)
		}
	}
	tally = fmt.Sprintf("%d of %s passed", counts[results.Pass], plaintext.Plural(len(nodes), "node"))
	for _, kind := range []struct {
		status results.Status
		word   string
	}{{results.Fail, "failed"}, {results.Warn, "warned"}, {"", "never tested"}} {
		var texts []string
		for _, why := range slices.Sorted(maps.Keys(byStatus[kind.status])) {
			texts = append(texts, strings.TrimSuffix(plaintext.Cut(hostlist.Fold(byStatus[kind.status][why]), 600)+" ("+why+")", " ()"))
		}
		lists.Add(capitalise(kind.word), texts...)
		if texts != nil {
			tally += fmt.Sprintf(", %d %s", counts[kind.status], kind.word)
		}
	}
	return tally, lists
}

// matrix has Rows of figures if its groups are few, and otherwise Cells.
type matrix struct {
	Check  string
	Groups []string
	Rows   [][]linkCell
	Cells  []spot
	Lists  output.Facts
	// Margin is the room for the groups' names, and Side the whole width, in cells.
	Margin, Side int
}

type linkCell struct{ Class, Bandwidth, Latency, Title string }

func matrixOf(check string, links map[string]canary.LinkVisit, now time.Time) matrix {
	const mostInTable = 8
	made := matrix{Check: check}
	var bad []string
	for _, name := range slices.Sorted(maps.Keys(links)) {
		a, b := results.LinkEnds(name)
		made.Groups = append(made.Groups, a, b)
		if links[name].Status != results.Pass {
			bad = append(bad, name)
		}
	}
	slices.SortFunc(made.Groups, naturally)
	made.Groups = slices.Compact(made.Groups)
	for y, a := range made.Groups {
		made.Margin = max(made.Margin, min(len(a)*2/5+1, 8))
		made.Side = made.Margin + len(made.Groups)
		var row []linkCell
		for x, b := range made.Groups {
			link, isKnown := links[results.LinkName(a, b)]
			if one := linkCellOf(results.LinkName(a, b), link, now); len(made.Groups) <= mostInTable {
				row = append(row, one)
			} else if isKnown {
				made.Cells = append(made.Cells, spot{x, y, one.Class, one.Title})
			}
		}
		if row != nil {
			made.Rows = append(made.Rows, row)
		}
	}
	if made.Rows == nil {
		made.Lists.Add("Not passing", output.ListOf(bad))
	}
	return made
}

func linkCellOf(name string, link canary.LinkVisit, now time.Time) linkCell {
	if link.Tested == 0 {
		return linkCell{Class: "never", Bandwidth: "–", Title: name + ": never tested"}
	}
	one := linkCell{Class: symbolOf(link.Status, link.Tested, now), Bandwidth: string(link.Status)}
	if link.Bandwidth > 0 {
		one.Bandwidth = units.Format(link.Bandwidth, units.BytesPerSecond)
		one.Latency = units.Format(link.Latency, units.Seconds)
	}
	one.Title = fmt.Sprintf("%s: %s, %s %s, %s", name, link.Status, one.Bandwidth, one.Latency, ago(time.Unix(link.Tested, 0), now))
	if link.Pair != "" {
		one.Title += ", by the one pair " + link.Pair
	}
	return one
}
