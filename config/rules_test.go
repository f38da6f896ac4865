package config

import (
	"testing"
	"time"
)

func TestTheRulesOfAnyScheduleCanBeImported(t *testing.T) {
	rules := DefaultRules()
	rules.Checks = []CheckRule{
		DefaultCheckRule("often", time.Second, true),
		DefaultCheckRule("leap-day", 1461*24*time.Hour, false),
	}
	if err := rules.Validate(); err != nil {
		t.Error(err)
	}
}
