package web

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

type nodesPage struct {
	frame
	// Only is the check whose results are shown. If it is empty, each node shows the worst of all checks.
	Only     string
	Machines []machineCard
	Covers   []*coverCard
	// Troubled are the first few nodes that have failed or warned.
	Troubled []string
}

// coverCard says how far one check has got round the nodes, and why the others are not proven.
type coverCard struct {
	Check, Proven string
	Unproven      []string
}

// coverCardOf is nil for a check that has no cover to show.
func coverCardOf(view status.View, check string) *coverCard {
	const longestList = 400
	cover := view.CoverOf(check)
	if cover == nil {
		return nil
	}
	return &coverCard{Check: check, Proven: output.DescribeProven(*cover), Unproven: output.DescribeUnproven(*cover, longestList)}
}

// machineCard shows the compute nodes of one cluster, and the fabric between them.
type machineCard struct {
	Cluster string
	// Counts says how many nodes passed, failed and so on. Lists names those that did not pass.
	Counts string
	Lists  output.Facts
	// Checks are those that have tested some node.
	Checks []string
	// IsOfOneRun means that it shows what one sweep found, so its passes have no ages.
	IsOfOneRun bool
	// IsLarge makes the nodes' cells smaller, and gives them the whole width of the page.
	IsLarge  bool
	Blocks   []nodeBlock
	Matrices []linkMatrix
	troubled []string
}

// A block of nodes has rows of blockWidth cells, and at most blockSize cells in all.
const blockWidth, blockSize = 16, 128

// nodeBlock is a group of nodes, or a part of a large one.
type nodeBlock struct {
	Group string
	// Nodes is a host list. Failures says how many of them failed, if any did.
	Nodes, Failures string
	Rows            int
	Cells           []gridCell
}

// gridCell is a node or a link. It is drawn as the symbol that Class names.
type gridCell struct {
	X, Y         int
	Class, Title string
}

// writeNodes shows the nodes as one check saw them, or as all did if none is named.
func writeNodes(out io.Writer, view status.View, only string) error {
	page := nodesPage{frame: frameOf(view, "./", "nodes", "Nodes"), Only: only, Machines: machineCardsOf(view, only)}
	for _, check := range view.Plan.Checks {
		if card := coverCardOf(view, check.Name); card != nil && (only == "" || only == check.Name) {
			page.Covers = append(page.Covers, card)
		}
	}
	const mostLinks = 100
	for _, card := range page.Machines {
		page.Troubled = append(page.Troubled, card.troubled...)
	}
	page.Troubled = page.Troubled[:min(len(page.Troubled), mostLinks)]
	return render(out, "nodes", page)
}

// countCells counts the nodes and links that the cards would draw.
func countCells(cards []machineCard) (count int) {
	for _, card := range cards {
		for _, block := range card.Blocks {
			count += len(block.Cells) + 2 // a block's caption is as long as that many cells
		}
		for _, matrix := range card.Matrices {
			count += len(matrix.Cells) + 2*len(matrix.Rows)*len(matrix.Rows)
		}
	}
	return count
}

func machineCardsOf(view status.View, only string) (cards []machineCard) {
	for _, machine := range view.Machines(only) {
		slices.SortFunc(machine.Nodes, compareNodes)
		card := machineCard{
			Cluster: machine.Cluster,
			Checks:  machine.Checks,
			IsLarge: len(machine.Nodes) > 8*blockSize,
			Blocks:  blocksOf(machine.Nodes, view.Now),
		}
		card.Counts, card.Lists = describeNodes(machine.Nodes)
		for _, node := range machine.Nodes {
			if node.Status == results.Fail || node.Status == results.Warn {
				card.troubled = append(card.troubled, node.Name)
			}
		}
		for _, check := range slices.Sorted(maps.Keys(machine.Links)) {
			card.Matrices = append(card.Matrices, linkMatrixOf(check, machine.Links[check], view.Now))
		}
		cards = append(cards, card)
	}
	return cards
}

// compareNodes goes by group and then by name. The nodes that have no group come last.
func compareNodes(a, b status.Node) int {
	switch {
	case a.Group == b.Group:
		return compareNames(a.Name, b.Name)
	case a.Group == "":
		return 1
	case b.Group == "":
		return -1
	}
	return compareNames(a.Group, b.Group)
}

// compareNames puts c9 before c10.
func compareNames(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), len(a)-len(b), strings.Compare(a, b))
}

// blocksOf takes nodes that are sorted by group.
func blocksOf(nodes []status.Node, now time.Time) (blocks []nodeBlock) {
	for len(nodes) > 0 {
		size := 1
		for size < min(len(nodes), blockSize) && nodes[size].Group == nodes[0].Group {
			size++
		}
		blocks = append(blocks, blockOf(nodes[:size], now))
		nodes = nodes[size:]
	}
	return blocks
}

func blockOf(nodes []status.Node, now time.Time) nodeBlock {
	block := nodeBlock{Group: nodes[0].Group, Rows: (len(nodes) + blockWidth - 1) / blockWidth}
	var names []string
	failed := 0
	for i, node := range nodes {
		block.Cells = append(block.Cells, gridCell{
			X:     i % blockWidth,
			Y:     i / blockWidth,
			Class: symbolOf(node.Status, node.Tested, now),
			Title: describeNode(node, now),
		})
		names = append(names, node.Name)
		if node.Status == results.Fail {
			failed++
		}
	}
	block.Nodes = plaintext.Cut(hostlist.Fold(names), 60)
	if failed > 0 {
		block.Failures = fmt.Sprintf("%d failed", failed)
	}
	return block
}

func describeNode(node status.Node, now time.Time) string {
	if node.Tested <= 0 {
		return node.Name + ": never tested"
	}
	outcome := strings.TrimSpace(string(node.Status) + " " + string(node.Reason))
	return fmt.Sprintf("%s: %s in %s, %s", node.Name, outcome, node.Check, ago(time.Unix(node.Tested, 0), now))
}

// symbolOf names one of the symbols in live_frame.html. That of a pass shrinks as the pass ages, while trouble stays in full view.
func symbolOf(status results.Status, testedUnix int64, now time.Time) string {
	age := now.Sub(time.Unix(testedUnix, 0))
	switch {
	case !status.Valid():
		return "never"
	case status != results.Pass:
		return string(status)
	case age > 7*day:
		return "old"
	case age > day:
		return "week"
	}
	return "day"
}

// describeNodes says in words what the grid shows, for those who cannot see it or want to paste it.
func describeNodes(nodes []status.Node) (counts string, lists output.Facts) {
	const neverTested results.Status = ""
	passed := 0
	notPassed := map[results.Status][]status.Node{}
	for _, node := range nodes {
		if node.Status == results.Pass {
			passed++
		} else {
			notPassed[node.Status] = append(notPassed[node.Status], node)
		}
	}
	counts = fmt.Sprintf("%d of %s passed", passed, plaintext.Plural(len(nodes), "node"))
	add := func(outcome string, some []status.Node) {
		if len(some) > 0 {
			counts += fmt.Sprintf(", %d %s", len(some), outcome)
			lists.Add(capitalise(outcome), hostListsByCause(some)...)
		}
	}
	add("failed", notPassed[results.Fail])
	add("warned", notPassed[results.Warn])
	add("never tested", notPassed[neverTested])
	return counts, lists
}

// hostListsByCause gives a line to each of the first few checks and reasons, such as "c[1-4] (scratch: hung)".
func hostListsByCause(nodes []status.Node) (lines []string) {
	const mostLines, longestList = 8, 400
	namesByCause := map[string][]string{}
	for _, node := range nodes {
		cause := strings.Trim(node.Check+": "+string(node.Reason), ": ")
		namesByCause[cause] = append(namesByCause[cause], node.Name)
	}
	causes := shortListOf(slices.Sorted(maps.Keys(namesByCause)), mostLines)
	for _, cause := range causes.Items {
		line := hostlist.Fold(namesByCause[cause])
		if len(line) > longestList {
			line = fmt.Sprintf("%s %d in all", plaintext.Cut(line, longestList), len(namesByCause[cause]))
		}
		if cause != "" {
			line += " (" + cause + ")"
		}
		lines = append(lines, line)
	}
	if causes.More > 0 {
		lines = append(lines, "and others, for "+plaintext.Plural(causes.More, "more cause"))
	}
	return lines
}
