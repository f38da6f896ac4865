package config

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// lastCommonDay is the last day that every month has.
	lastCommonDay = 28
	minutesInDay  = 24 * 60
)

// Validate is for rules that did not come from a config, such as those of an export.
func (r Rules) Validate() error {
	_, zoneErr := time.LoadLocation(r.Timezone)
	switch {
	case !r.AreFirstEdition() && r.Edition != currentEdition:
		return fmt.Errorf("the rules are of edition %d, which this hpcanary does not know; use a newer one", r.Edition)
	case zoneErr != nil || r.Timezone == "Local":
		return fmt.Errorf("%q is not a time zone", r.Timezone)
	case !r.Scheduled.isValid() || !r.Unknown.isValid():
		return errors.New("scheduled and unknown must each be up, down or excluded")
	case !r.hasValidMonthStart() || !r.Notice.isValid():
		return errors.New("month_day, month_minute or notice_seconds is out of range")
	case !all(r.Excused, Party.isValid):
		return errors.New("excused may hold only site, vendor and outside")
	case !all(r.Bounds, Bound.isValid):
		return errors.New("a bound has a term that is not known, or a limit that could never be missed")
	case !all(r.Targets, AvailabilityTarget.isValid):
		return errors.New("a target must be above 0 and at most 1")
	case !r.hasServicesInOrder():
		return errors.New("a service needs members, which are checks or services that are listed before it")
	case !all(r.Checks, CheckRule.isValid):
		return errors.New("a check's rule is out of range")
	}
	return nil
}

func all[T any](list []T, holds func(T) bool) bool {
	for _, item := range list {
		if !holds(item) {
			return false
		}
	}
	return true
}

func (t Treatment) isValid() bool { return t == CountAsUp || t == CountAsDown || t == CountAsExcluded }

func (p Party) isValid() bool { return slices.Contains(Parties(), p) }

func (s Seconds) isValid() bool { return s >= 0 && s <= maxRuleSeconds }

func (t AvailabilityTarget) isValid() bool { return t.AtLeast > 0 && t.AtLeast <= 1 }

func (c CheckRule) isValid() bool {
	return c.After >= 1 && c.Interval.isValid() && c.Settle.isValid() && c.FlapWindow.isValid()
}

func (r Rules) hasValidMonthStart() bool {
	isDay := r.MonthDay >= 1 && r.MonthDay <= lastCommonDay
	isMinute := r.MonthMinute >= 0 && r.MonthMinute < minutesInDay
	return isDay && isMinute
}

// hasServicesInOrder reports whether each service has members, none of which is itself or a later service.
func (r Rules) hasServicesInOrder() bool {
	isThisOrLater := map[string]bool{}
	for _, service := range slices.Backward(r.Services) {
		isThisOrLater[service.Name] = true
		looksAhead := slices.ContainsFunc(service.Members, func(name string) bool { return isThisOrLater[name] })
		if len(service.Members) == 0 || looksAhead {
			return false
		}
	}
	return true
}
