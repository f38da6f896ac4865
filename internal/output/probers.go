package output

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// Probers is what each of several probers sees, beside the joint answer. It is zero for a prober that is alone.
type Probers struct {
	Peers      []peer.Status      `json:"peers,omitempty"`
	PathFaults []status.PathFault `json:"path_faults,omitempty"`
	Sightings  []sighting         `json:"own_verdicts,omitempty"`

	// Table has a row for each check, and Facts says how each peer stands.
	Table Table `json:"-"`
	Facts Facts `json:"-"`
}

// sighting is one prober's verdict that still holds.
type sighting struct {
	Check   string `json:"check"`
	Vantage string `json:"vantage"`
	results.Finding
}

// ProbersOf is about the named checks. Of many, its table has those on which the probers differ, and the first of the rest.
func ProbersOf(view status.View, checks []string) (probers Probers) {
	const mostRows = 40
	vantages := view.Plan.Config.Vantages()
	if vantages == nil {
		return probers
	}
	probers = Probers{Peers: view.Peers, PathFaults: view.PathFaults}
	probers.Table = NewTable("Each prober", WordColumns("Together"), WordColumns(vantages...))
	var alike [][]Cell
	for _, check := range checks {
		joint := view.State(check).Verdict.Status
		row := []Cell{{Text: check}, statusCell(joint)}
		differs := false
		for _, one := range view.SightingsOf(check) {
			cell := Cell{Text: view.DescribeSighting(check, one)}
			if one.IsCurrent {
				cell.Status = one.Verdict.Status
				differs = differs || cell.Status != joint
				probers.Sightings = append(probers.Sightings, sighting{Check: check, Vantage: one.Vantage, Finding: one.Verdict.Finding})
			}
			row = append(row, cell)
		}
		if differs {
			probers.Table.Rows = append(probers.Table.Rows, row)
		} else {
			alike = append(alike, row)
		}
	}
	probers.Table.Rows = append(probers.Table.Rows, alike...)
	if more := len(checks) - mostRows; more > 0 {
		probers.Table.Rows = probers.Table.Rows[:mostRows]
		probers.Table.Caption = fmt.Sprintf("And %d more checks.", more)
	}
	for _, other := range view.Peers {
		probers.Facts.Add("Peer", other.Name+" "+describePeer(view, other))
	}
	for _, fault := range view.PathFaults {
		const format = "only %s has trouble with %s, since %s; it is no downtime"
		since := FormatMinute(fault.Since, view.Now.Location())
		probers.Facts.Add("Path", fmt.Sprintf(format, fault.Vantage, JoinNames(fault.Checks), since))
	}
	return probers
}

func describePeer(view status.View, other peer.Status) string {
	var parts []string
	switch {
	case other.IsAwaited:
		parts = append(parts, "has yet to answer")
	case other.Error != "" && other.HeardAt.IsZero():
		parts = append(parts, "has never answered: "+other.Error)
	case other.Error != "":
		parts = append(parts, "has not answered since "+FormatMinute(other.HeardAt, view.Now.Location())+": "+other.Error)
	case !view.HasDaemon:
		parts = append(parts, "was last heard at "+FormatMinute(other.HeardAt, view.Now.Location()))
	case other.IsBehind:
		parts = append(parts, "answers, and its older results are being fetched")
	default:
		parts = append(parts, "answers")
	}
	if other.OffsetSeconds != 0 {
		way := "behind"
		if other.OffsetSeconds > 0 {
			way = "ahead"
		}
		size := units.Format(math.Abs(other.OffsetSeconds), units.Seconds)
		parts = append(parts, "its clock is "+size+" "+way+", which blurs the joint report")
	}
	return strings.Join(slices.Concat(parts, other.Differences), "; ")
}

// Print writes nothing for a prober that is alone.
func (p Probers) Print(screen Screen) {
	if p.Peers == nil {
		return
	}
	screen.printTables(p.Table)
	fmt.Fprintln(screen.Out)
	p.Facts.Print(screen)
}

// vantageTable has no rows unless the figures are joint.
func vantageTable(lines []report.Line) Table {
	table := NewTable("Each prober", WordColumns("Seen from"), FigureColumns("Availability", "Up", "Down", "Unknown", "Disagreement"))
	table.Caption = "Disagreement is time in which a prober failed while another passed. It is no downtime of the joint figures. " +
		"A prober that stands by while another runs a job has that time as unknown."
	for _, line := range lines {
		if line.Disagreement == nil {
			continue
		}
		add := func(name string, one report.VantageLine) {
			table.AddRow(name, one.Vantage, one.Availability.String(),
				FormatExactDuration(one.Up), FormatExactDuration(one.Down),
				FormatExactDuration(one.Unknown), FormatExactDuration(one.Overruled))
		}
		add(line.Name(), report.VantageLine{
			Vantage: "all", Availability: line.Availability,
			Up: line.Up, Down: line.Down, Unknown: line.Unknown, Overruled: *line.Disagreement,
		})
		for _, one := range line.Vantages {
			add("", one)
		}
	}
	return table
}
