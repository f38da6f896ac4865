package output_test

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/probes"
	"hpcanary/results"
)

// wordsOf splits a screen or a page's text, so that neither layout nor case counts.
func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(" \n:#", r) })
}

func TestAPageHasEveryWordOfItsScreen(t *testing.T) {
	verbose := statusOf(degradedStates())
	verbose.Everything = true
	verbose.Coverage = coverage()
	down := statusOf(downStates()).Sheet()
	downSituation().AddTo(&down)
	for name, sample := range map[string]struct {
		print func(output.Screen)
		sheet output.Sheet
	}{
		"go":      {goDecision().Print, goDecision().Sheet()},
		"no-go":   {noGoDecision().Print, noGoDecision().Sheet()},
		"verbose": {verbose.Print, verbose.Sheet()},
		"down":    {printDownStatus, down},
	} {
		var screen, page strings.Builder
		sample.print(output.Screen{Out: &screen, Width: 500})
		if err := web.WriteProbeHTML(&page, sample.sheet, &probes.Plan{Config: &config.Config{}}, nil); err != nil {
			t.Fatal(err)
		}
		_, body, _ := strings.Cut(page.String(), "<main>")
		shown := map[string]bool{}
		for _, word := range wordsOf(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, " "))) {
			shown[word] = true
		}
		whole := regexp.MustCompile(`\.\.\. and .*\n`).ReplaceAllString(screen.String(), "") // the page has room for the rest
		for _, word := range wordsOf(whole) {
			if !shown[word] {
				t.Errorf("%s: the page lacks %q", name, word)
			}
		}
	}
}

func TestOnlyWhatStandsInTheWayIsSaidToBlock(t *testing.T) {
	expect := func(decision output.GoNoGo, want string) {
		t.Helper()
		var got []string
		for _, section := range decision.Sheet().Opening {
			var labels []string
			for _, fact := range section.Facts {
				labels = append(labels, fact.Label)
			}
			if section.Title != "Next" {
				got = append(got, fmt.Sprint(section.Title, " ", labels))
			}
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("want %s, got %q", want, got)
		}
	}
	expect(goDecision(), "")
	expect(noGoDecision(), "What blocks it [BLOCK 2 failed 1 untested]; What does not block it [WARN]")

	// The quorum allows for the nodes, and only a login node is in the way.
	withQuorum := noGoDecision()
	withQuorum.Nodes.Needed = 1
	withQuorum.Checks[1].Verdict.Status = results.Warn
	expect(withQuorum, "What blocks it [BLOCK]; What does not block it [WARN 2 failed 1 untested]")

	// A check that ran in one job is up, but has a node that failed before.
	sampled := goDecision()
	sampled.Checks = []sweep.CheckOutcome{{State: degradedStates()[0], Sampled: true}}
	sampled.Decision = sweep.Decide(sampled.Checks, config.Quorum{})
	expect(sampled, "What blocks it [BLOCK]")
}
