package gpu

import (
	"regexp"
	"strings"

	"hpcanary/results"
)

var (
	linkLine = regexp.MustCompile(`^Link (\d+): (.*)`)
	// onABoard matches the models that are soldered to a board, whose links are all wired. On a card in a slot,
	// only those links are up that a bridge joins, so the prober holds it against its peers.
	onABoard = regexp.MustCompile(`(?i)SXM|HBM|\b(H|B|GB)[1-9]00$|\bH20$`)
)

// judgeNVLinks reads the output of nvidia-smi nvlink -s.
func (n *nvidia) judgeNVLinks(output string) {
	up := map[*card]int{}
	down := map[*card][]string{}
	n.eachLineUnder(output, func(on *card, line string) {
		link := linkLine.FindStringSubmatch(line)
		switch {
		case link != nil && strings.HasSuffix(link[2], "GB/s"):
			up[on]++
		case link != nil && strings.Contains(link[2], "inactive"):
			down[on] = append(down[on], link[1])
		case strings.Contains(strings.ToLower(line), "all links are inactive"):
			down[on] = nil
		case strings.Contains(line, "does not have or support"):
			on.covered[partLinks] = true
		}
	})
	for _, on := range n.cards {
		names, hasDown := down[on]
		if (up[on] == 0 && !hasDown) || on.isSplit || n.ignores(partLinks) {
			continue
		}
		on.covered[partLinks] = true
		on.Values.Set(results.ValueNVLinks, float64(up[on]))
		switch {
		case !onABoard.MatchString(on.Model) || !hasDown:
		case up[on] > 0:
			what := "an NVLink is down (link " + strings.Join(names, ", ") + ")"
			n.note(on, failure(results.ReasonLink, partLinks, what, doRelink))
		case len(up) > 0: // a GPU that is alone in its node or its virtual machine has none
			n.note(on, failure(results.ReasonLink, partLinks, "all of its NVLinks are down", doRelink))
		}
	}
}
