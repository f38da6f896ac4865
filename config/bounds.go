package config

import (
	"fmt"
	"slices"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// Figure is something in a report that a target, or a trial's terms, may bound. Each is named by its key.
type Figure string

// The last three are only for a check that reads the record of users' jobs.
const (
	MaxOutages       Figure = "max_outages"
	MinMTBF          Figure = "min_mtbf"
	MaxJobsLost      Figure = "max_jobs_lost"
	MaxNodeHoursLost Figure = "max_node_hours_lost"
	MinUtilisation   Figure = "min_utilisation"
)

// Figures lists every Figure.
func Figures() []Figure {
	return []Figure{MaxOutages, MinMTBF, MaxJobsLost, MaxNodeHoursLost, MinUtilisation}
}

// IsCeiling reports whether less of it is better.
func (f Figure) IsCeiling() bool { return f != MinMTBF && f != MinUtilisation }

// NeedsRecords reports whether it comes only from users' jobs.
func (f Figure) NeedsRecords() bool { return f != MaxOutages && f != MinMTBF }

// Dimension is that of its limit.
func (f Figure) Dimension() units.Dimension {
	switch f {
	case MaxOutages:
		return units.Count
	case MinMTBF:
		return units.Seconds
	default:
		return units.Ratio
	}
}

// Bound is a limit on one figure of a check or service.
type Bound struct {
	Of     string  `json:"of"`
	Figure Figure  `json:"term"`
	Limit  float64 `json:"limit"`
}

// isValid is false of a limit that could never be missed.
func (b Bound) isValid() bool {
	switch b.Figure {
	case MaxOutages:
		return b.Limit >= 0 && b.Limit == float64(int32(b.Limit))
	case MinMTBF:
		return b.Limit >= 1
	case MinUtilisation:
		return b.Limit > 0 && b.Limit <= 1
	default:
		return slices.Contains(Figures(), b.Figure) && b.Limit >= 0 && b.Limit < 1
	}
}

// ReadBounds reads those keys of a section that name a Figure.
func ReadBounds(section *yamlfile.Section, of string) (bounds []Bound) {
	examples := map[Figure]string{MaxOutages: "3", MinMTBF: "200h", MaxJobsLost: "1%", MaxNodeHoursLost: "2%", MinUtilisation: "80%"}
	for _, figure := range Figures() {
		parse := func(text string) (float64, error) {
			limit, err := units.Parse(text, figure.Dimension())
			if err != nil {
				return 0, fmt.Errorf("%q cannot be read; write it as in %s", text, examples[figure])
			}
			if !(Bound{Figure: figure, Limit: limit}).isValid() {
				return 0, fmt.Errorf("%q is not a limit that can be both met and missed; write it as in %s", text, examples[figure])
			}
			return limit, nil
		}
		limit := yamlfile.Value(section, string(figure), parse, 0)
		if section.Has(string(figure)) {
			bounds = append(bounds, Bound{Of: of, Figure: figure, Limit: limit})
		}
	}
	return bounds
}

// ReadsRecords reports whether the check reads the record of users' jobs.
func (r Rules) ReadsRecords(check string) bool { return r.Of(check).Tests.Part == results.PartRecords }

// RejectBounds refuses each bound on users' jobs of what does not read them. The section holds a section for each check or service.
func (r Rules) RejectBounds(bounds []Bound, section *yamlfile.Section) {
	for _, bound := range bounds {
		if bound.Figure.NeedsRecords() && !r.ReadsRecords(bound.Of) {
			section.Reject(bound.Of, string(bound.Figure)+" is about users' jobs; put it under the name of a check of the kind accounting")
		}
	}
}
