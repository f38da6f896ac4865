package config

import (
	"fmt"
	"math"
	"strings"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Quorum is how many of a check's targets must be up for the check to be up. It is either a count or a share.
type Quorum struct {
	Count int
	Share float64
}

// Of returns the number of targets, out of total, that must be up.
func (q Quorum) Of(total int) int {
	const slack = 1e-9 // in floating point, 7% of 100 is a little over 7 and would be rounded up to 8
	byShare := int(math.Ceil(q.Share*float64(total) - slack))
	return max(q.Count, byShare, 1)
}

func parseQuorum(text string) (Quorum, error) {
	if strings.EqualFold(text, "all") {
		return Quorum{Share: 1}, nil
	}
	count, err := yamlfile.Int(1, math.MaxInt32)(text)
	if err == nil {
		return Quorum{Count: count}, nil
	}
	share, err := units.Parse(text, units.Ratio)
	if err == nil && share > 0 && share <= 1 {
		return Quorum{Share: share}, nil
	}
	return Quorum{}, fmt.Errorf("%q is not a quorum; write a count from 1, a share such as 75%%, or all", text)
}
