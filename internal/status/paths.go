package status

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// PathFault is a prober that fails or is blind in some checks, while another passes them.
type PathFault struct {
	Vantage string    `json:"vantage"`
	Checks  []string  `json:"checks"`
	Since   time.Time `json:"since"`
	// Finding is what it has seen of the first check.
	results.Finding
}

// findPathFaults gives at most one for each vantage.
func (v View) findPathFaults() (faults []PathFault) {
	for i, vantage := range v.Plan.Config.Vantages() {
		fault := PathFault{Vantage: vantage}
		other, isPeer := v.Peer(vantage)
		unable := v.unableAt(vantage)
		for _, check := range v.Plan.Checks {
			own := v.own[check.Name].Verdict
			if isPeer {
				own = other.States[check.Name].Verdict
			}
			if own.Status == results.Pass || other.IsGone || (check.IsForOneProber() && !slices.Contains(unable, check.Name)) {
				continue
			}
			since, finding := v.astraySince(check, v.SightingsOf(check.Name), i)
			switch {
			case since.IsZero():
			case fault.Checks == nil || since.Before(fault.Since):
				fault.Checks = slices.Insert(fault.Checks, 0, check.Name)
				fault.Since, fault.Finding = since, finding
			default:
				fault.Checks = append(fault.Checks, check.Name)
			}
		}
		if fault.Checks != nil {
			faults = append(faults, fault)
		}
	}
	return faults
}

// astraySince is zero unless one of the sightings has been worse than another for as long as an alert would take.
func (v View) astraySince(check *probes.Check, sightings []Sighting, which int) (time.Time, results.Finding) {
	own := sightings[which]
	isBetter := func(other Sighting) bool {
		lacksItsFault := own.IsDegraded() && other.LacksAny(own.Suspects(), check.Rule)
		return other.IsCurrent && other.Verdict.Status.Up() && (!own.Verdict.Status.Up() || lacksItsFault)
	}
	if !own.IsCurrent || !slices.ContainsFunc(sightings, isBetter) {
		return time.Time{}, results.Finding{}
	}
	record := v.History.Record
	record.Runs = v.History.RunsAt(own.Vantage)
	alarm := record.Alarm(own.Verdict, nil, v.Started, v.Now)
	if alarm.IsBlind {
		return alarm.BlindSince, own.Verdict.Finding
	}
	for _, found := range slices.Backward(v.History.Joint.Disagreements[check.Name]) {
		isOfItsLevel := (found.Severity == health.Down) == (own.Verdict.Status == results.Fail)
		if found.Vantage == own.Vantage && found.Holds(v.Now) && isOfItsLevel && found.Count >= max(check.Rule.After, 2) && !alarm.Muted {
			return found.From, found.Finding
		}
	}
	return time.Time{}, results.Finding{}
}

// GetsThrough reports whether a vantage has the check up, with no fault that all others deny, or has left it to another.
func (v View) GetsThrough(vantage, check string) bool {
	sightings := v.SightingsOf(check)
	own := sightings[slices.Index(v.Plan.Config.Vantages(), vantage)]
	cannotDenyIt := func(other Sighting) bool {
		return other.Vantage != vantage && other.IsCurrent && other.HasTroubleWithAll(own.Suspects())
	}
	standsBy := v.Plan.Check(check).IsForOneProber() && !slices.Contains(v.unableAt(vantage), check)
	return standsBy || (own.IsCurrent && own.Verdict.Status.Up() && (!own.IsDegraded() || slices.ContainsFunc(sightings, cannotDenyIt)))
}

// unableAt lists the checks that a vantage has asked the others to take over.
func (v View) unableAt(vantage string) []string {
	if other, isPeer := v.Peer(vantage); isPeer {
		return other.Standing.Unable
	}
	return v.Unable
}
