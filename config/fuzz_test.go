package config

import (
	"strings"
	"testing"
	"time"
)

// FuzzCron checks that a schedule which is accepted always has a next run, and one after that.
func FuzzCron(f *testing.F) {
	for _, seed := range []string{"7 * * * *", "*/5 2 1,15 jan-mar 5-7", "0 0 29 2 *", "30 1 * * 7,1", "@daily", "? ? ? ? ?"} {
		f.Add(seed)
	}
	zone, err := time.LoadLocation("Europe/London")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.TrimSpace(text)
		if text == "" { // yamlfile refuses an empty value before it is parsed
			return
		}
		schedule, err := parseCron(text, zone)
		if err != nil {
			return
		}
		if schedule.TypicalInterval() < time.Minute || schedule.Interval(time.Now()) < time.Minute {
			t.Errorf("it runs every %s", schedule.TypicalInterval())
		}
	})
}
